import math

import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.language_models.clm import Clm

TEXTS = ["we met Ana in Oslo then left", "bad"]


def test_perplexity_is_that_of_plain_transformers(model):
    tokenizer, plain = tiny.tokenizer("gpt2"), transformers.AutoModelForCausalLM.from_pretrained(model("gpt2"))
    rows = [torch.tensor([[0, *tokenizer(text).input_ids, 0]]) for text in TEXTS]
    counts = [ids.numel() - 1 for ids in rows]
    loss = np.average([plain(ids, labels=ids).loss.item() for ids in rows], weights=counts)
    found = tlkit.evaluate(model=model("gpt2"), data=[{"text": text} for text in TEXTS])
    assert (found["perplexity"], found["predicted_tokens"]) == (pytest.approx(math.exp(loss), rel=1e-5), sum(counts))


def test_each_token_of_a_long_document_is_predicted_once(model):
    task, text = Clm(PretrainedModel(model("gpt2")).tokens(8)), "we met Ana " * 9
    (windows,) = task.encode([Example(text)], training=True)
    assert np.concatenate([x.targets for x in windows]).tolist() == [*task.tokens.texts([text])[0], 0]
    assert max(len(x.ids) for x in windows) <= 8


@pytest.mark.slow
def test_pretraining_lowers_perplexity_and_its_output_classifies(model, tmp_path):
    run = tlkit.pretrain(model=model("gpt2"), train=tiny.reviews(100), out=tmp_path / "lm", learning_rate=5e-3)
    assert run.metrics["dev"]["perplexity"] < run.metrics["before"]["perplexity"] / 2
    tuned = tlkit.finetune("classify", model=run, train=tiny.reviews(100), out=tmp_path / "a", learning_rate=3e-3)
    assert tuned.metrics["dev"]["accuracy"] == 1
    pipeline = transformers.pipeline("text-classification", model=str(tuned.path), device="cpu")
    *found, empty = tlkit.load(tuned).predict([*TEXTS, ""])
    assert [x["score"] for x in found] == pytest.approx([pipeline(text)[0]["score"] for text in TEXTS], abs=1e-5)
    assert empty["label"] in ("good", "bad")


def test_vectors_are_plain_hidden_states(model):
    tokenizer, plain = tiny.tokenizer("gpt2"), transformers.AutoModel.from_pretrained(model("gpt2"))
    embedder = tlkit.Embedder(model("gpt2"), combine="sum", sentence_pool="last")
    for text, tokens, last in zip(TEXTS, embedder.tokens(TEXTS), embedder.sentences([*TEXTS, ""]), strict=False):
        states = plain(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states
        expected = sum(states[1:])[0].detach().numpy()
        np.testing.assert_allclose(tokens, expected, atol=1e-4)
        np.testing.assert_allclose(last, expected[-1], atol=1e-4)


def test_what_does_not_suit_a_model_is_refused(model, tmp_path):
    for family, objective, needed in (("gpt2", "mlm", "an encoder"), ("bert", "clm", "a decoder")):
        with pytest.raises(TlkitError, match=f"needs {needed}"):
            tlkit.pretrain(model=model(family), objective=objective, train=tiny.reviews(9), out=tmp_path)
    with pytest.raises(TlkitError, match="--sentence-pool last"):
        tlkit.Embedder(model("gpt2"), sentence_pool="cls")
    with pytest.raises(TlkitError, match="Give --prompt"):
        tlkit.predict(model=model("gpt2"), text="a")
