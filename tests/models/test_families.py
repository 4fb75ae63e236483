"""One contract for nine families of encoders, with plain transformers on one text at a time as the reference."""

import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError

TEXTS = ["bad", "Ana left Oslo then we met Omar in Lima today very good", "the film was dull", "Tariq saw Zürich"]
PAIRS = list(zip(TEXTS, reversed(TEXTS), strict=True))
QUICK = {"max_steps": 3, "learning_rate": 3e-3}

pytestmark = pytest.mark.parametrize("family", tiny.FAMILIES + tiny.OTHER_FAMILIES)


@torch.no_grad()
def plain(folder, auto, inputs, **options):
    """Yield the encoding and the output of each input alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = getattr(transformers, auto).from_pretrained(folder).eval()
    for texts in inputs:
        encoding = tokenizer(*texts, return_tensors="pt", **options)
        yield encoding, network(**encoding, output_hidden_states=True)


def first_pieces(encoding):
    words = encoding.word_ids()
    return [words.index(word) for word in range(max(word for word in words if word is not None) + 1)]


@pytest.mark.parametrize("pairs", [False, True])
def test_a_classifier_predicts_what_transformers_does_in_any_batch(model, tmp_path, family, pairs):
    rows = [row | ({"pair": "we met"} if pairs else {}) for row in tiny.reviews(24)]
    run = tlkit.finetune("classify", model=model(family), train=rows, out=tmp_path, **QUICK)
    inputs = PAIRS if pairs else TEXTS
    alone = plain(run.path, "AutoModelForSequenceClassification", PAIRS if pairs else zip(TEXTS))
    expected = [output.logits.softmax(1)[0] for _, output in alone]
    for batch_size in (1, 4):
        predictor = tlkit.load(run, batch_size=batch_size)
        for prediction, probabilities in zip(predictor.predict(inputs), expected, strict=True):
            assert prediction["label"] == predictor.labels[probabilities.argmax()]
            assert prediction["score"] == pytest.approx(probabilities.max().item(), abs=1e-5)


def test_a_tagger_predicts_what_transformers_does(model, tmp_path, family):
    rows = [{"tokens": row["tokens"], "tags": [tag[-1] for tag in row["ner_tags"]]} for row in tiny.tagged(24)]
    predictor = tlkit.load(tlkit.finetune("tag", model=model(family), train=rows, out=tmp_path, **QUICK))
    words = [text.split() for text in TEXTS]
    alone = plain(tmp_path, "AutoModelForTokenClassification", zip(words), is_split_into_words=True)
    for prediction, (encoding, output) in zip(predictor.predict(words), alone, strict=True):
        assert prediction["tags"] == [predictor.labels[x] for x in output.logits[0, first_pieces(encoding)].argmax(1)]


def test_vectors_are_the_hidden_states(model, family):
    texts = [" " * (family in ("roberta", "modernbert")) + text for text in TEXTS[:3]]  # as words follow a space
    embedder = tlkit.Embedder(model(family), sentence_pool="cls")
    for vectors, (encoding, output) in zip(
        embedder.words(TEXTS[:3]), plain(model(family), "AutoModel", zip(texts)), strict=True
    ):
        states = torch.cat(output.hidden_states[-4:], dim=2)[0]
        np.testing.assert_allclose(vectors, states[first_pieces(encoding)], atol=2e-5)
    place = -1 if family == "xlnet" else 0
    alone = [torch.cat(x.hidden_states[-4:], dim=2)[0, place] for _, x in plain(model(family), "AutoModel", zip(TEXTS))]
    np.testing.assert_allclose(embedder.sentences(TEXTS), torch.stack(alone), atol=2e-5)


def test_pretraining_works_or_names_the_cause(model, tmp_path, family, capsys):
    flags = {"model": model(family), "train": tiny.reviews(60), "out": tmp_path, "max_steps": 6, "learning_rate": 3e-3}
    if family == "xlnet":
        with pytest.raises(TlkitError, match="was not pretrained as a masked language model"):
            tlkit.pretrain(**flags)
        return
    metrics = tlkit.pretrain(**flags).metrics
    assert metrics["dev"]["perplexity"] < metrics["before"]["perplexity"]
    assert ("warmed up first" in capsys.readouterr().err) == (family == "electra")
    _, report = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path, output_loading_info=True)
    assert not report["missing_keys"]
