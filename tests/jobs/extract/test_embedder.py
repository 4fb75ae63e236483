import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.features.layers import parse_layers

WORDS = ["Ana", "left", "Nairobi", "today"]


def plain_states(folder, words):
    """transformers' hidden states (layers, tokens, width), and the token positions of each word."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(" " + " ".join(words), return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True).hidden_states
    return torch.cat(states).numpy(), [range(*inputs.word_to_tokens(at)) for at in range(len(words))]


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_word_vectors_are_transformers_hidden_states(model, family, fast):
    states, pieces = plain_states(model(family), WORDS)
    first, last = states[:, [p[0] for p in pieces]], states[:, [p[-1] for p in pieces]]
    mean = np.stack([states[:, p].mean(1) for p in pieces], axis=1)
    for flags, expected in [
        ({}, np.hstack(first[1:])),
        ({"combine": "sum"}, first[1:].sum(0)),
        ({"layers": "all", "combine": "mean", "word_pool": "last"}, last.mean(0)),
        ({"layers": [2, 0], "word_pool": "mean"}, np.hstack(mean[[0, 2]])),
        ({"layers": 0}, first[0]),
        ({"layers": -1}, first[4]),
    ]:
        found = tlkit.Embedder(model(family), fast=fast, **flags).words([["the"] * 9, WORDS])[1]
        np.testing.assert_allclose(found, expected, atol=1e-4, err_msg=str(flags))


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_token_and_sentence_vectors_are_transformers_hidden_states(model, family):
    top = plain_states(model(family), WORDS)[0][-1]
    np.testing.assert_allclose(tlkit.Embedder(model(family), layers=-1).tokens([WORDS])[0], top[1:-1], atol=1e-4)
    for pool, expected in {"mean": top.mean(0), "max": top.max(0), "cls": top[0]}.items():
        found = tlkit.Embedder(model(family), layers=-1, sentence_pool=pool).sentences([WORDS, ["a"]])
        np.testing.assert_allclose(found[0], expected, atol=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("pool", ["mean", "max"])
def test_a_vector_does_not_depend_on_its_neighbours(model, family, pool):
    embedder, texts = tlkit.Embedder(model(family), sentence_pool=pool), ["we met", "the bank " * 50, "Ana left Rome"]
    alone = np.vstack([embedder.sentences([text]) for text in texts])
    np.testing.assert_allclose(embedder.sentences(texts), alone, atol=1e-4)


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("pool", ["first", "last", "mean"])
def test_every_word_gets_one_vector(model, family, pool):
    sentences = [["Ana", "\u200b", "left"], ["https://example.org/" + "x" * 280, "Oslo"], [], ["Nairobi"] * 40]
    found = tlkit.Embedder(model(family), max_length=16, word_pool=pool).words(sentences)
    assert [rows.shape for rows in found] == [(len(words), 128) for words in sentences]
    assert all(np.isfinite(rows).all() and rows.any(axis=1).all() for rows in found)


@pytest.mark.parametrize("pool", ["first", "last", "mean"])
def test_windows_put_each_vector_at_its_own_word(model, pool):
    """ModernBERT's embedding layer knows no position, so windows must change nothing in it."""
    words = ["Ana", "https://example.org/" + "xyz" * 90, "Oslo", *tiny.WORDS, "Nairobi", *tiny.WORDS]
    whole, cut = (tlkit.Embedder(model("modernbert"), layers=0, word_pool=pool, max_length=n) for n in (512, 16))
    for method in ("words", "tokens", "sentences"):
        np.testing.assert_allclose(getattr(cut, method)([words])[0], getattr(whole, method)([words])[0], atol=1e-5)


@pytest.mark.parametrize(
    ("choice", "layers"), [("0", [0]), ("-1", [12]), ("12", [12]), ("last4", [9, 10, 11, 12]), ("-1, -2", [11, 12])]
)
def test_layer_numbers(choice, layers):
    assert parse_layers(choice, 12) == layers


@pytest.mark.parametrize(
    ("choice", "depth", "message"),
    [("13", 12, "no layer 13"), ("last4", 2, "has 2 layers"), ("12,-1", 12, "twice"), ("top", 12, "layers is lastN")],
)
def test_layers_that_a_model_lacks_are_refused(choice, depth, message):
    with pytest.raises(TlkitError, match=message):
        parse_layers(choice, depth)


def test_a_bare_string_is_refused_and_no_input_gives_no_rows(model):
    embedder = tlkit.Embedder(model())
    with pytest.raises(TlkitError, match="list of inputs"):
        embedder.sentences("we met")
    assert embedder.sentences([]).shape == (0, 128)
