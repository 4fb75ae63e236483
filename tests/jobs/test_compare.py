import json

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main

DEV = tiny.reviews(80, 1)


@pytest.fixture(scope="module")
def train(model, tmp_path_factory):
    def run(name, task="classify", **flags):
        usual = {"train": tiny.reviews(160), "dev": DEV, "learning_rate": 1e-9, "epochs": 1}
        return tlkit.finetune(task, model=model(), out=tmp_path_factory.mktemp("runs") / name, **usual | flags)

    return run


@pytest.fixture(scope="module")
def idle(train):
    return train("idle", seeds=3)


@pytest.mark.slow
def test_a_real_gain_is_told_from_none(train, idle, capsys, tmp_path):
    good, same = train("good", seeds=3, learning_rate=3e-3, epochs=5), train("same", seeds=2, seed=4, dev=DEV[::-1])
    main(["compare", *(str(run.path) for run in (idle, good, same)), "--by", "accuracy", "--json"])
    first, second, third = json.loads(capsys.readouterr().out)["systems"]
    assert (second["verdict"], third["verdict"]) == ("better", "no clear difference")
    assert second["difference"] == pytest.approx(good.metrics["dev"]["accuracy"] - idle.metrics["dev"]["accuracy"])
    assert first["std"] == pytest.approx(idle.metrics["std"]["dev"]["accuracy"])
    main(["compare", str(good.path / "seed-1"), str(idle.path), "--by", "accuracy", "--out", str(tmp_path / "a.html")])
    for text in (capsys.readouterr().out, (tmp_path / "a.html").read_text()):
        assert "idle is worse than seed-1" in text and "Only one seed was run for seed-1" in text


@pytest.mark.slow
def test_a_lower_loss_is_better(train):
    data = {"task": "regress", "train": tiny.rated(160), "dev": tiny.rated(40, 1)}
    runs = [train("idle", **data), train("good", learning_rate=3e-3, epochs=5, **data)]
    found = tlkit.compare(runs)
    assert (found["score"], found["systems"][1]["verdict"]) == ("loss", "better")
    assert found["systems"][1]["mean"] == pytest.approx(runs[1].metrics["dev"]["loss"])


def test_what_cannot_be_compared_is_refused(train, idle, tagger, tmp_path):
    relabelled = train("relabelled", dev=[{"text": "Oslo good", "label": "good"}])
    for others, flags, message in (
        ([relabelled], {}, "different dev data: idle has 80, relabelled has 1.*--data FILE"),
        ([relabelled], {"text_column": "a"}, "how to read --data"),
        ([tagger], {}, "for the task classify"),
        ([tmp_path], {}, "not a run folder"),
        ([], {}, "at least two"),
        ([idle.path / "seed-1"], {"split": "test"}, 'not scored on "test"'),
        ([idle.path / "seed-1"], {"by": "acuracy"}, 'Did you mean "accuracy"'),
    ):
        with pytest.raises(TlkitError, match=message):
            tlkit.compare(idle, *others, **flags)


def stored(run):
    return tiny.read_jsonl(run.path / "predictions/dev.jsonl")


@pytest.fixture(scope="module")
def three_classes(train):
    labels = ("bad", "good", "dull")
    dev = [*DEV[:30], {**DEV[30], "label": "dull"}, *(x for x in tiny.reviews(30, 2, labels) if x["label"] == "dull")]
    return train("three", train=tiny.reviews(90, 0, labels), dev=dev, learning_rate=3e-3, epochs=5)


def test_other_classes_and_rows_are_compared_on_what_is_shared_and_the_changes_are_listed(
    idle, three_classes, tmp_path
):
    before = tlkit.Run(idle.path / "seed-1", {})
    found = tlkit.compare(before, three_classes, by="accuracy", out=tmp_path / "a.html")
    old, new = ([row["label"] == row["gold"] for row in stored(run)[:30]] for run in (before, three_classes))
    fixed = [row["text"] for row, was, now in zip(DEV, old, new, strict=False) if now and not was]
    first, second = found["systems"]
    assert found["examples"] == 30 and (first["mean"], second["mean"]) == pytest.approx((sum(old) / 30, sum(new) / 30))
    assert second["fixed"] == len(fixed) > 0 and second["fixed"] - second["broken"] == sum(new) - sum(old)
    page = (tmp_path / "a.html").read_text()
    assert all(f">{text}<" in page.partition("Broken from")[0] for text in fixed)
    assert "labels &#34;dull&#34;" in page and "seed-1 has 80, three has 41" in page


def test_data_scores_each_seed_on_rows_that_all_know_and_none_was_trained_on(idle, three_classes, model, capsys):
    new = [{"text": f"{name} met {label}", "label": label} for name in tiny.PEOPLE for label in ("bad", "good", "dull")]
    other = model("bert", "AutoModelForSequenceClassification", ("bad", "good"))
    found = tlkit.compare(idle, three_classes, other, data=[*new, tiny.reviews(1)[0]], by="accuracy")
    alone = tlkit.evaluate(model=three_classes, data=[row for row in new if row["label"] != "dull"])
    assert found["examples"] == 8 and found["systems"][1]["mean"] == alone["accuracy"]
    assert [len(x["seeds"]) for x in found["systems"]] == [3, 1, 1]
    assert 'lacks the classes "dull"' in (said := capsys.readouterr().err) and "was trained on 1 rows" in said


def test_an_entity_type_that_one_tagger_lacks_is_left_out(tagger, model, tmp_path):
    rows = tiny.tagged(20, seed=1)
    people = [row | {"ner_tags": [x if x.endswith("PER") else "O" for x in row["ner_tags"]]} for row in rows]
    other = tlkit.finetune("ner", model=model(), train=people[:5], dev=people, max_steps=1, out=tmp_path / "people")
    found = tlkit.compare(tagger, other, out=tmp_path / "a.html")
    assert found["examples"] == 20 and "LOC" in found["notes"][0]
    expected = [run.metrics["dev"]["by_type"]["PER"]["f1"] for run in (tagger, other)]
    assert [x["mean"] for x in found["systems"]] == pytest.approx(expected)
    assert found["systems"][1]["broken"] and "people says" in (tmp_path / "a.html").read_text()


def test_a_folder_from_evaluate_is_set_against_the_split_that_has_its_rows(train, classifier, tmp_path):
    test = [{"text": f"{name} met {label}", "label": label} for name in tiny.PEOPLE for label in ("bad", "good")]
    run = train("tested", test=test, max_steps=1)
    for name, rows in (("test", test), ("dev", DEV)):
        tlkit.evaluate(model=classifier, data=rows, out=tmp_path / name)
        found = tlkit.compare(run, tmp_path / name)
        assert (found["split"], found["examples"]) == (name, len(rows))
