import gzip
import json
import shutil

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.jobs.adapt import stages
from tlkit.reports.record import model_folder, read_record, write_record

DEV = [
    {"text": f"Ana saw a very very dull film in Oslo {at} {x}", "label": x} for at, x in enumerate(["bad", "good"] * 4)
]
TEST = [{"text": f"Omar left the bank in Lima today {at} {x}", "label": x} for at, x in enumerate(["bad", "good"] * 3)]


@pytest.fixture(scope="module")
def flags(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    corpus = [
        *(row["text"] for row in tiny.reviews(30, 9)),
        f"We met. {DEV[1]['text'].upper()}. Then.",
        TEST[0]["text"],
    ]
    (folder / "corpus.txt").write_text("\n".join(corpus))
    splits = {"train": [*tiny.reviews(32), DEV[0]], "dev": DEV, "test": TEST}
    files = {name: tiny.write_jsonl(folder / f"{name}.jsonl", rows) for name, rows in splits.items()}
    sizes = {"dapt": {"max_steps": 2}, "tapt": "epochs=1", "epochs": 1, "seeds": 2, "learning_rate": 3e-3}
    return {"model": model(), "corpus": folder / "corpus.txt", **files, **sizes}


@pytest.fixture(scope="module")
def done(flags, tmp_path_factory):
    return tlkit.adapt("classify", **flags, out=tmp_path_factory.mktemp("adapt"))


def with_weights(folder):
    return {path.parent.relative_to(folder).as_posix() for path in folder.rglob("model.safetensors")}


def test_four_models_are_fine_tuned_with_the_same_seeds_and_compared_on_test(done, flags):
    found = done.metrics["comparison"]
    assert found["split"] == "test"
    assert {x["name"]: x["seeds"] for x in found["systems"]} == {x: [1, 2] for x in ("base", "dapt", "tapt", "both")}
    starts = {x: read_record(done.path / x).entries()["base_model"]["name"] for x in ("both/seed-1", "pretrained/both")}
    assert starts == {"both/seed-1": "both", "pretrained/both": "dapt"}
    assert done.metrics["dev"]["macro_f1"] == max(system["dev"] for system in found["systems"])
    best = model_folder(done.path).relative_to(done.path).as_posix()
    assert with_weights(done.path) == {best, "pretrained/dapt", "pretrained/tapt", "pretrained/both"}
    assert tlkit.load(done).labels == ["bad", "good"]
    with pytest.raises(TlkitError, match="its weights were removed"):
        tlkit.load(done.path / ("tapt" if best.startswith("base") else "base"))
    assert str(flags["corpus"].parent) not in (done.path / "README.md").read_text()


def test_dev_and_test_text_is_never_pretrained_on(done):
    for arm, places in (("dapt", 2), ("tapt", 1), ("both", 1)):
        text = gzip.decompress((done.path / "pretrained" / arm / "text.jsonl.gz").read_bytes()).decode().lower()
        assert not any(row["text"].lower() in text for row in DEV + TEST)
        assert ("we met. then." in text) == (arm == "dapt")
        assert done.metrics["pretraining"][arm]["removed"]["places"] == places


def test_a_repeated_command_trains_nothing_and_prints_the_verdicts(done, capsys):
    main(["run", str(done.path)])
    printed = capsys.readouterr()
    assert printed.err.count("finished already") == 11 and "Epoch" not in printed.err
    assert printed.out.count("the true change is likely between") == 3 and "95% interval" in printed.out
    assert done.metrics["advice"]["lines"][0] in printed.out


@pytest.mark.slow
def test_an_interrupted_job_goes_on_to_the_same_result(done, flags, tmp_path, monkeypatch):
    def stop(settings, *others):
        if settings.out.name == "both":
            raise KeyboardInterrupt
        return pretrain(settings, *others)

    pretrain = stages.pretrain_here
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "pretrain_here", stop)
        tlkit.adapt("classify", **flags, out=tmp_path)
    assert tlkit.adapt("classify", **flags, out=tmp_path).metrics["arms"] == done.metrics["arms"]


@pytest.mark.slow
def test_changed_pretraining_is_refused_and_overwrite_spares_what_is_unchanged(done, flags, tmp_path, capsys):
    shutil.copytree(done.path, tmp_path / "out")
    flags = flags | {"out": tmp_path / "out", "tapt": ["epochs=2"]}
    with pytest.raises(TlkitError, match=r"settings of pretraining changed.*--overwrite"):
        tlkit.adapt("classify", **flags)
    tlkit.adapt("classify", **flags, overwrite=True)
    assert [line for line in capsys.readouterr().err.splitlines() if "already" in line] == [
        "pretrained/dapt: finished already"
    ]


@pytest.mark.slow
def test_a_best_run_whose_weights_have_gone_is_trained_again(done, flags, tmp_path):
    shutil.copytree(done.path, tmp_path / "out")
    best = model_folder(tmp_path / "out")
    weights = (best / "model.safetensors").read_bytes()
    (best / "model.safetensors").unlink()
    write_record(best, read_record(best).model_copy(update={"weights_removed": True}))
    assert (
        model_folder(tlkit.adapt("classify", **flags, out=tmp_path / "out").path) / "model.safetensors"
    ).read_bytes() == weights


@pytest.mark.slow
def test_a_tagger_with_no_corpus_or_dev_on_two_processes(model, tmp_path):
    flags = {"tapt": "max_steps=1", "max_steps": 1, "seeds": 2, "processes": 2, "device": "cpu", "keep": "all"}
    run = tlkit.adapt("ner", model=model(), train=tiny.tagged(40), out=tmp_path, **flags)
    assert list(run.metrics["arms"]) == ["base", "tapt"] and len(with_weights(tmp_path)) == 5
    with gzip.open(tmp_path / "pretrained/tapt/text.jsonl.gz") as file:
        texts = {json.loads(line)["text"] for line in file}
    dev = {" ".join(row["words"]) for row in tiny.read_jsonl(tmp_path / "base/seed-1/predictions/dev.jsonl")}
    assert len(dev) == 4 and len(texts) > 30 and not texts & dev


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tapt": "epoch=2"}, 'Did you mean "epochs"'),
        ({"dapt": "out=x"}, "can't set"),
        ({"dapt": "objective=mlm+nsp", "model": "roberta"}, "no next-sentence head"),
        ({"corpus": "absent.txt"}, "does not exist"),
    ],
)
def test_a_mistake_in_a_late_stage_is_found_at_once(flags, model, tmp_path, changes, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.adapt("classify", **flags | changes | {"model": model(changes.get("model", "bert"))}, out=tmp_path / "a")
    assert not (tmp_path / "a").exists()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["qa", "choice"])
def test_a_context_is_pretrained_on_once_and_a_wrong_choice_never(model, tmp_path, task):
    asked = [{"question": x, "context": f"Ana left {at}", "answer": "Ana"} for at in range(6) for x in ("a", "we")]
    train, dev = (asked, tiny.questions(2)) if task == "qa" else (tiny.choices(12), tiny.choices(6, seed=5))
    tlkit.adapt(task, model=model(), train=train, dev=dev, out=tmp_path, seeds=1, max_steps=1, tapt="max_steps=1")
    text = gzip.decompress((tmp_path / "pretrained/tapt/text.jsonl.gz").read_bytes()).decode()
    assert (text.count("Ana left"), text.count("good"), text.count("bad")) == (
        (6, 0, 0) if task == "qa" else (0, 12, 0)
    )
