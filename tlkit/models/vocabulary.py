"""Giving words tokens of their own."""

from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import AddedToken


def add_to_tokenizer(tokenizer: Any, words: Iterable[str]) -> None:
    """Each matches only as a whole word, and takes the space before it, as the pieces that it replaces did."""
    tokenizer.add_tokens([AddedToken(word, single_word=True, lstrip=True, normalized=True) for word in words])


@torch.no_grad()
def add_to_model(model: Any, pieces: dict[int, list[int]]) -> None:
    """Each new id starts from the mean of its old pieces, at the input and at the output."""
    if max(pieces) >= model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(max(pieces) + 1, mean_resizing=False)
    rows = model.get_input_embeddings().num_embeddings
    inside = set(model.base_model.parameters())
    in_head = (tensor for tensor in model.parameters() if tensor not in inside and len(tensor) == rows)
    for table in (model.get_input_embeddings().weight, *in_head):
        for new, old in pieces.items():
            table[new] = table[old].mean(0)
