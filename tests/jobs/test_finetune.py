import json
import os
import shutil

import pytest
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.models.pretrained import PretrainedModel

DATA = {"classify": tiny.reviews, "regress": tiny.rated, "ner": tiny.tagged}


def about(result):
    return {name: pytest.approx(value, rel=1e-4) if name == "score" else value for name, value in result.items()}


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("task", DATA)
def test_a_run_reloads_with_the_same_predictions_here_and_in_a_pipeline(model, tmp_path, family, task):
    dev = DATA[task](12, seed=1)
    how = {"decoding": "word"} if task == "ner" else {}  # as a pipeline decodes
    run = tlkit.finetune(task, model=model(family), train=DATA[task](32), dev=dev, out=tmp_path / "a", epochs=1, **how)
    moved = run.path.rename(tmp_path / "moved")
    stored = tiny.read_jsonl(moved / "predictions/dev.jsonl")
    assert [row.pop("gold") for row in stored] == [row.get("label") or row["ner_tags"] for row in dev]
    assert all(len(row.pop("confidence")) == len(row["words"]) for row in stored if task == "ner")
    for flags in ({}, {"batch_size": 1}, {"fast": False}):
        assert tlkit.load(moved, **flags).predict(dev) == list(map(about, stored))
    assert json.loads((moved / "metrics.json").read_text()) == run.metrics

    kind = "token-classification" if task == "ner" else "text-classification"
    pipeline = transformers.pipeline(kind, model=str(moved), device="cpu")
    for row in stored:
        if task == "ner":
            tags = [token["entity"] for token in pipeline(" ".join(row["words"]), ignore_labels=[])]
            assert [tag[2:] for tag in tags] == [tag[2:] for tag in row["tags"]]
        else:
            expected = {"label": row.get("label", "score"), "score": row["score"]}
            assert pipeline(row["text"]) == [about(expected)]


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.slow
def test_pretraining_lowers_perplexity_and_its_output_fills_masks_and_fine_tunes(model, tmp_path, family):
    run = tlkit.pretrain(model=model(family), train=tiny.reviews(200), out=tmp_path / "lm", learning_rate=5e-3)
    assert run.metrics["dev"]["perplexity"] < run.metrics["before"]["perplexity"] / 2
    fill = transformers.pipeline("fill-mask", model=str(run.path), device="cpu")
    assert fill(f"the {fill.tokenizer.mask_token} good")[0]["token_str"].strip() in tiny.WORDS
    tuned = tlkit.finetune("ner", model=run, train=tiny.tagged(200), out=tmp_path / "ner", learning_rate=5e-3, epochs=6)
    assert tuned.metrics["dev"]["f1"] > 0.9


def test_without_dev_data_a_tenth_is_held_out_and_cut_rows_are_counted(model, tmp_path, capsys):
    rows = [{"text": f"{'the ' * 20 * (at < 7)}{at}", "label": at % 2} for at in range(100)]
    run = tlkit.finetune(
        "classify", model=model(), train=rows, out=tmp_path, max_steps=1, max_length=16, long_text="cut"
    )
    said = capsys.readouterr().err
    assert "holding out 10 examples" in said and run.metrics["dev"]["examples"] == 10
    assert f"{7 - run.metrics['dev']['truncated']} of 90 rows of train were cut" in said


def test_a_folder_of_splits_with_an_unlabelled_test_set(model, tmp_path):
    for name, rows in {"train": tiny.reviews(20), "val": tiny.reviews(4), "test": [{"text": "a"}] * 3}.items():
        tiny.write_jsonl(tmp_path / f"{name}.jsonl", rows)
    run = tlkit.finetune("classify", model=model(), data=tmp_path, out=tmp_path / "run", max_steps=1)
    assert list(run.metrics) == ["dev", "baselines"] and list(run.metrics["baselines"]) == ["dev"]
    assert len(tiny.read_jsonl(run.path / "predictions/test.jsonl")) == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"dev": [{"text": "a", "label": "godo"}]}, 'dev row 1: the label "godo" .* Did you mean "good"'),
        ({"dev": [{"text": "a", "label": "good"}, {"text": "b"}]}, "dev row 2 has no label"),
        ({"dev": [{"text": "a", "pair": "b", "label": "good"}]}, "pairs of texts"),
        ({"train": tiny.reviews(20, labels=("good",))}, "only the label"),
        ({"best_by": "acuracy"}, 'Did you mean "accuracy"'),
        ({"positive_label": "fine"}, "--positive-label"),
        ({"label_map": "god=bad"}, 'Did you mean "good"'),
        ({"epocs": 2}, 'Did you mean "epochs"'),
        ({"precision": "fp16"}, "needs a CUDA GPU"),
    ],
)
def test_mistakes_are_reported_before_weights_load(model, tmp_path, monkeypatch, flags, message):
    monkeypatch.delattr(PretrainedModel, "load")
    with pytest.raises(TlkitError, match=message):
        tlkit.finetune("classify", **{"model": model(), "train": tiny.reviews(20), "out": tmp_path / "a", **flags})
    assert not (tmp_path / "a").exists()


def test_an_edit_that_keeps_size_and_time_is_seen(classifier, tmp_path):
    path = tiny.write_jsonl(tmp_path / "a.jsonl", [{"text": "very good", "label": "good"}])
    before, status = tlkit.evaluate(model=classifier, data=path)["accuracy"], path.stat()
    tiny.write_jsonl(path, [{"text": "very good", "label": "bad "}])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (before, tlkit.evaluate(model=classifier, data=path)["accuracy"]) == (1, 0)


@pytest.mark.slow
def test_a_runs_recipe_repeats_it_after_a_move(model, tmp_path):
    (tmp_path / "old").mkdir()
    train = tiny.write_conll(tmp_path / "old/train.txt", tiny.tagged(40))
    base = shutil.copytree(model(), tmp_path / "old/base")
    tlkit.finetune("ner", model=base, train=train, out=tmp_path / "old/run", learning_rate=1e-3, seed=7)
    moved = (tmp_path / "old").rename(tmp_path / "new")
    again = tlkit.run(moved / "run/recipe.yaml", out=tmp_path / "again")
    assert (again.path / "model.safetensors").read_bytes() == (moved / "run/model.safetensors").read_bytes()


OWN_METRIC = """
import datasets
import evaluate

class Zeros(evaluate.Metric):
    def _info(self):
        features = datasets.Features({"predictions": datasets.Value("int64"), "references": datasets.Value("int64")})
        return evaluate.MetricInfo(description="", citation="", features=features)

    def _compute(self, predictions, references):
        return {"zeros": references.count(0)}
"""


def test_any_evaluate_module_adds_its_scores(classifier, tmp_path):
    (tmp_path / "zeros.py").write_text(OWN_METRIC)
    assert tlkit.evaluate(model=classifier, data=tiny.reviews(5), metric=str(tmp_path / "zeros.py"))["zeros"] == 3
