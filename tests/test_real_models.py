"""Checks on published checkpoints, which download once. They skip where the Hub can't be reached."""

import numpy as np
import pytest
import torch
import transformers

import tlkit
from tlkit.models.files.tokenizer_files import mark_first_words
from tlkit.models.pretrained import PretrainedModel

TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"
WORDS = ["Nairobi's", "bank", "closed", ",", "unexpectedly"]


def published(name):
    try:
        transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError):
        pytest.skip(f"{name} can't be downloaded")
    return name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "answerdotai/ModernBERT-base"])
def test_split_words_get_the_ids_of_the_joined_text(name, tmp_path):
    checkpoint = PretrainedModel(published(name))
    joined, tokens = checkpoint.tokenizer(" " + " ".join(WORDS)).input_ids, checkpoint.tokens(None)
    assert tokens.frame(tokens.words([WORDS])[0].ids).tolist() == joined
    mark_first_words(checkpoint.tokenizer)
    checkpoint.tokenizer.save_pretrained(tmp_path)
    checkpoint.config.save_pretrained(tmp_path)
    reloaded = PretrainedModel(str(tmp_path))
    assert reloaded.tokenizer(WORDS, is_split_into_words=True).input_ids == joined
    assert reloaded.tokens(None).words([WORDS])[0].ids.tolist() == joined[1:-1]


@pytest.mark.slow
def test_a_real_berts_features_are_its_hidden_states():
    inputs = transformers.AutoTokenizer.from_pretrained(published(TINY_BERT))(
        WORDS, is_split_into_words=True, return_tensors="pt"
    )
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(TINY_BERT)(**inputs, output_hidden_states=True).hidden_states
    expected = torch.cat(states[1:], dim=-1)[0, [inputs.word_to_tokens(at).start for at in range(len(WORDS))]]
    np.testing.assert_allclose(tlkit.Embedder(TINY_BERT, layers="last2").words([WORDS])[0], expected, atol=1e-4)
