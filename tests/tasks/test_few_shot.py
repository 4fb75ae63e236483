"""Classifiers that pool by the mean and start from frozen vectors, and heads that gain or lose labels."""

import numpy as np
import pytest
import torch
import transformers
import yaml
from sklearn.linear_model import LogisticRegression

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.models.heads.output import output_layer

LABELS = ("bad", "dull", "good")
TEXTS = ["bad", "Ana left Oslo then we met Omar in Lima today very good", "the film was dull"]
UNTRAINED = {"max_steps": 1, "learning_rate": 1e-12, "dev": "none"}


@pytest.fixture(scope="module")
def pooled(model, tmp_path_factory):
    return tlkit.finetune(
        "classify", model=model(), train=tiny.reviews(18, 0, LABELS), out=tmp_path_factory.mktemp("a")
    )


@torch.no_grad()
def outputs(folder, auto, texts):
    tokenizer, network = transformers.AutoTokenizer.from_pretrained(folder), getattr(transformers, auto)
    return network.from_pretrained(folder).eval()(**tokenizer(texts, padding=True, return_tensors="pt"))


@pytest.mark.parametrize("family", tiny.FAMILIES + tiny.OTHER_FAMILIES)
def test_plain_transformers_gives_the_same_answers(model, tmp_path, family):
    rows = tiny.reviews(18, 0, LABELS)
    run = tlkit.finetune("classify", model=model(family), train=rows, few_shot=True, max_steps=4, out=tmp_path)
    expected = outputs(tmp_path, "AutoModelForSequenceClassification", TEXTS).logits.softmax(1)
    for prediction, probabilities in zip(tlkit.load(run).predict(TEXTS), expected, strict=True):
        assert prediction["label"] == LABELS[probabilities.argmax()]
        assert prediction["score"] == pytest.approx(probabilities.max().item(), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "xlm-roberta", "electra"])
def test_the_head_starts_as_logistic_regression_on_frozen_vectors(model, tmp_path, family):
    rows = tiny.reviews(18, 0, LABELS)
    tlkit.finetune(
        "classify", model=model(family), train=rows, few_shot=True, use_names=False, **UNTRAINED, out=tmp_path
    )
    texts = [row["text"] for row in rows]
    vectors = torch.cat([outputs(model(family), "AutoModel", [text]).last_hidden_state.mean(1) for text in texts])
    vectors = torch.nn.functional.normalize(vectors - vectors.mean(1, keepdim=True))
    vectors -= vectors.mean(0)
    vectors /= vectors.norm(dim=1).mean()
    expected = LogisticRegression(C=20).fit(vectors, [row["label"] for row in rows]).decision_function(vectors)
    logits = outputs(tmp_path, "AutoModelForSequenceClassification", texts).logits
    assert np.corrcoef(logits.flatten(), expected.flatten())[0, 1] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "flags", "expected"),
    [
        (tiny.reviews(12), {}, True),
        (tiny.reviews(12), {"epochs": 1}, False),
        (tiny.reviews(12), {"lora_rank": 2}, False),
        ([row | {"pair": "we met"} for row in tiny.reviews(12)], {}, False),
    ],
)
def test_few_labels_imply_it_unless_a_flag_sets_another_way(model, tmp_path, rows, flags, expected):
    tlkit.finetune("classify", model=model(), train=rows, dev="none", out=tmp_path, **flags)
    assert yaml.safe_load((tmp_path / "recipe.yaml").read_text())["few_shot"] is expected


def test_it_does_not_go_with_lora(model, tmp_path):
    with pytest.raises(TlkitError, match="--few-shot trains every layer"):
        tlkit.finetune("classify", model=model(), train=tiny.reviews(12), few_shot=True, lora_rank=2, out=tmp_path)


def test_other_jobs_see_the_encoder_without_its_pooling_layer(pooled, tmp_path):
    hidden = transformers.AutoModel.from_pretrained(pooled.path, num_hidden_layers=4).eval()
    with torch.no_grad():
        encoding = transformers.AutoTokenizer.from_pretrained(pooled.path)(TEXTS[2], return_tensors="pt")
        expected = hidden(**encoding).last_hidden_state[0, 1:-1]
    np.testing.assert_allclose(tlkit.Embedder(pooled, layers="-1").words(TEXTS[2:])[0], expected, atol=2e-5)
    tlkit.finetune("ner", model=pooled, train=tiny.tagged(12), max_steps=1, out=tmp_path)
    assert transformers.AutoConfig.from_pretrained(tmp_path).num_hidden_layers == 4


def test_training_again_leaves_the_pooling_as_it_is(pooled, tmp_path):
    tlkit.finetune("classify", model=pooled, train=tiny.reviews(18, 1, LABELS), epochs=2, out=tmp_path)
    before, after = parts.tensors(pooled), parts.tensors(tmp_path)
    assert {name for name in before if torch.equal(before[name], after[name])} >= {
        name for name in before if "layer.4." in name or "pooler" in name
    }
    assert before.keys() == after.keys()


@pytest.mark.parametrize("few_shot", [False, True])
@pytest.mark.slow
def test_a_classifier_that_gains_a_class_keeps_what_it_knew(classifier, model, tmp_path, few_shot, capsys):
    if few_shot:
        classifier = tlkit.finetune("classify", model=model(), train=tiny.reviews(24), out=tmp_path / "first")
    rows = tiny.reviews(30, 0, LABELS)
    grown = tlkit.finetune("classify", model=classifier, train=rows, **UNTRAINED, out=tmp_path / "grown")
    assert 'Keeping the head\'s weights for 2 labels. New labels: "dull"' in capsys.readouterr().err
    old, new = (outputs(run.path, "AutoModelForSequenceClassification", TEXTS).logits for run in (classifier, grown))
    np.testing.assert_allclose(new[:, [0, 2]], old, atol=1e-4)
    trained = tlkit.finetune("classify", model=classifier, train=rows, out=tmp_path / "trained")
    assert tlkit.evaluate(model=trained, data=tiny.reviews(30, 5, LABELS))["accuracy"] > 0.8


def test_a_tagger_keeps_the_rows_of_the_types_that_stay(tagger, tmp_path):
    rows = [row | {"ner_tags": [tag.replace("LOC", "CITY") for tag in row["ner_tags"]]} for row in tiny.tagged(30)]
    grown = tlkit.finetune("ner", model=tagger, train=rows, **UNTRAINED, out=tmp_path)
    old, new = (transformers.AutoModelForTokenClassification.from_pretrained(run.path) for run in (tagger, grown))
    for label in ("O", "B-PER"):
        rows = (output_layer(x).weight[x.config.label2id[label]] for x in (old, new))
        torch.testing.assert_close(*rows)
    assert "B-CITY" in new.config.label2id and "B-LOC" not in new.config.label2id


def test_numbered_classes_of_another_task_are_not_kept(model, tmp_path, capsys):
    source = model("bert", "AutoModelForSequenceClassification", ("0", "1"))
    rows = [row | {"label": at % 3} for at, row in enumerate(tiny.reviews(12))]
    tlkit.finetune("classify", model=source, train=rows, **UNTRAINED, out=tmp_path)
    assert "Training a new head" in capsys.readouterr().err
