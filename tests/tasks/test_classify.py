import string

import pytest
import torch
import transformers
from scipy import stats
from sklearn import metrics, utils

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.engine.window_store import WindowStore

AUTO = "AutoModelForSequenceClassification"
NLI = ("CONTRADICTION", "NEUTRAL", "ENTAILMENT")


def plain_probabilities(folder, texts, **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = (tokenizer(*text, return_tensors="pt", **options) for text in texts)
    return torch.cat([model(**one).logits.softmax(-1) for one in inputs]).detach()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_texts_and_pairs_get_transformers_answers_also_when_cut(model, family, capsys):
    folder, long = model(family, AUTO, NLI), " ".join(["Ana met Omar in Rome"] * 4)
    for texts in ([("we met",), (long,)], [("we met", "Ana left"), (long, "a"), ("a", long), (long, "a " + long)]):
        expected = plain_probabilities(folder, texts, truncation=True, max_length=17)
        found = tlkit.load(folder, max_length=17, long_text="cut").predict(
            [text if len(text) == 2 else text[0] for text in texts]
        )
        assert [result["label"] for result in found] == [NLI[index] for index in expected.argmax(1)]
        assert [result["score"] for result in found] == pytest.approx(expected.amax(1).tolist(), abs=1e-5)
        assert [result.get("truncated", False) for result in found] == [long in "".join(text) for text in texts]
        assert f"{len(texts) - 1} of {len(texts)} rows of the input were cut to 17 tokens" in capsys.readouterr().err


def test_stray_spaces_around_a_text_change_nothing(model):
    clean, stray = tlkit.load(model("roberta", AUTO, NLI), batch_size=1).predict(["we met", " we met "])
    assert stray == {**clean, "text": " we met "}


def test_a_length_that_roberta_cannot_read_is_refused(model):
    folder = model("roberta", AUTO, NLI)
    with pytest.raises(TlkitError, match=r"--max-length 514 .* limit is 512"):
        tlkit.load(folder, max_length=514)
    assert len(tlkit.load(folder, max_length=512).predict(["the " * 600])) == 1


def test_labels_are_matched_by_name_in_any_order_and_case(model):
    import datasets

    folder, rows = model("bert", AUTO, NLI), tiny.reviews(30)
    best = plain_probabilities(folder, [(row["text"],) for row in rows]).argmax(1).tolist()
    names = datasets.ClassLabel(names=["entailment", "neutral", "contradiction"])
    data = datasets.Dataset.from_dict({"text": [row["text"] for row in rows], "label": [2 - index for index in best]})
    assert set(best) != {1}
    assert tlkit.evaluate(model=folder, data=data.cast_column("label", names))["accuracy"] == 1.0


def test_unnamed_labels_need_a_label_map(model):
    folder, rows = model("bert", AUTO), tiny.reviews(11)
    with pytest.raises(TlkitError, match="--label-map, in the form LABEL_0=bad LABEL_1=good"):
        tlkit.evaluate(model=folder, data=rows)
    maps = (["LABEL_0=bad", "LABEL_1=good"], "LABEL_0=good,LABEL_1=bad", {"bad": "LABEL_0", "good": "LABEL_1"})
    straight, crossed, reverse = (tlkit.evaluate(model=folder, data=rows, label_map=x)["accuracy"] for x in maps)
    assert straight == reverse == pytest.approx(1 - crossed)


@pytest.mark.parametrize(("labels", "new"), [(("Ana", "Omar"), True), (("good", "bad"), False)])
def test_other_classes_get_a_new_head_and_one_line(classifier, tmp_path, capsys, labels, new):
    train = tiny.reviews(30, labels=labels)
    tlkit.finetune(
        "classify", model=classifier, train=train, out=tmp_path, max_steps=1, learning_rate=1e-9, calibrate=False
    )
    assert capsys.readouterr().err.count("new head") == new
    old, trained = (getattr(transformers, AUTO).from_pretrained(folder) for folder in (classifier.path, tmp_path))
    assert set(trained.config.label2id) == set(labels)
    assert torch.allclose(old.classifier.weight, trained.classifier.weight[:2], atol=1e-6) != new


@pytest.mark.parametrize("labels", [("bad", "good"), ("bad", "dull", "good")])
def test_scores_are_scikit_learns_on_what_predict_returns(model, labels):
    folder, rows = model("modernbert", AUTO, labels), tiny.reviews(61, labels=labels)
    gold, found = [row["label"] for row in rows], [result["label"] for result in tlkit.load(folder).predict(rows)]
    scores = tlkit.evaluate(model=folder, data=rows)
    assert scores["examples"] == 61
    assert scores["accuracy"] == metrics.accuracy_score(gold, found)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(gold, found, average="macro"))
    assert scores["matthews"] == pytest.approx(metrics.matthews_corrcoef(gold, found))
    if len(labels) == 2:
        assert scores["f1"] == metrics.f1_score(gold, found, pos_label="good")
        other = tlkit.evaluate(model=folder, data=rows, positive_label="bad")
        assert other["f1"] == metrics.f1_score(gold, found, pos_label="bad")


def test_repeated_and_empty_texts_each_get_a_result(classifier):
    assert [x["text"] for x in tlkit.load(classifier).predict(["Rome", "", "Rome"])] == ["Rome", "", "Rome"]


@pytest.mark.slow
def test_regression_learns_large_values_and_saves_a_model_that_gives_them(model, tmp_path):
    dev = tiny.rated(20, seed=1)
    run = tlkit.finetune(
        "regress", model=model(), train=tiny.rated(160), dev=dev, out=tmp_path, learning_rate=3e-3, epochs=8
    )
    plain = transformers.pipeline("text-classification", model=str(tmp_path), device="cpu")
    found, gold = [plain(row["text"])[0]["score"] for row in dev], [row["label"] for row in dev]
    assert found == pytest.approx(gold, abs=2000)
    assert run.metrics["dev"]["pearson"] == pytest.approx(stats.pearsonr(found, gold)[0], abs=1e-5)
    assert run.metrics["dev"]["spearman"] == pytest.approx(stats.spearmanr(found, gold)[0], abs=1e-5)
    assert run.metrics["dev"]["loss"] == pytest.approx(metrics.mean_squared_error(gold, found), rel=1e-3)


def test_top_k_lists_the_likeliest_classes(model):
    folder = model("bert", AUTO, NLI)
    scores, order = plain_probabilities(folder, [("we met",)])[0].topk(2)
    expected = [
        {"label": NLI[at], "score": pytest.approx(x, abs=1e-5)} for at, x in zip(order, scores.tolist(), strict=True)
    ]
    assert tlkit.load(folder, top_k=2).predict(["we met"])[0]["top"] == expected


def test_balanced_weights_are_scikit_learns(model):
    rows = [{"text": f"we {at}", "label": "good" if at < 8 else "bad"} for at in range(10)]
    network, task, windows, *_ = parts.set_up(model(), "classify", rows)
    task._configure({"class_weights": "balanced"})
    task.weigh_targets(WindowStore.of([windows]))
    batch = network.collate(windows)
    logits, weights = network(batch).detach(), utils.compute_sample_weight("balanced", batch["targets"])
    expected = metrics.log_loss(batch["targets"], logits.double().softmax(1), sample_weight=weights)
    assert task.loss(logits, batch["targets"]).mean().item() == pytest.approx(expected, rel=1e-5)


def test_one_window_that_decides_outweighs_many_that_say_nothing(model, tmp_path, capsys):
    rows = [{"text": f"{'the ' * 60}{at}", "label": "good" if at % 4 else "bad"} for at in range(8)]
    flags = {"max_length": 16, "max_steps": 1}
    run = tlkit.finetune("classify", model=model(), train=rows, dev=rows, out=tmp_path, **flags)
    assert "were cut" not in capsys.readouterr().err
    predictor = tlkit.load(run)
    assert predictor.task.priors == [0.25, 0.75]
    telling = predictor.task.tokens.tokenizer.convert_tokens_to_ids("bad")

    def forward(batch):
        windows = batch["input_ids"].split(batch.lengths)
        return torch.tensor([[0.9, 0.1] if telling in ids else [0.25, 0.75] for ids in windows]).log()

    predictor.network.forward = forward
    assert [x["label"] for x in predictor.predict(["the " * 200 + "bad", "the " * 200])] == ["bad", "good"]


@pytest.mark.parametrize(("first", "second"), [(40, 2), (2, 40), (30, 50)])
def test_windows_cover_both_texts_of_a_pair(model, first, second):
    task = tlkit.load(model("bert", AUTO, NLI), max_length=16).task
    texts = [" ".join(string.ascii_letters[:size]) for size in (first, second)]
    (windows,) = task.encode([Example(*texts)], training=False)
    assert all(len(window.ids) <= 16 and not window.truncated for window in windows)
    for kind, ids in enumerate(task.tokens.texts(texts)):
        assert set(ids) <= {token for window in windows for token in window.ids[window.types == kind]}
