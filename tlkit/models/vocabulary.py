"""Giving words and characters tokens of their own."""

import json
from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import AddedToken, models

from tlkit.data.text.tokens import Tokens


def add_to_tokenizer(tokenizer: Any, words: Iterable[str]) -> None:
    """Add words as tokens. Each matches only as a whole word, and takes the space before it, as its old pieces did."""
    tokenizer.add_tokens([AddedToken(word, single_word=True, lstrip=True, normalized=True) for word in words])


def unknown_characters(tokens: Tokens, batches: Iterable[list[str]]) -> list[str]:
    """List the characters that become the unknown token, as the tokenizer normalises them.

    T5 lacks { } < and others.
    """
    seen = set[str]()
    for texts in batches:
        seen.update(tokens.normalised(" ".join(texts)))
    characters = sorted(character for character in seen if not character.isspace())
    return [
        x for x, ids in zip(characters, tokens.texts(characters), strict=True) if tokens.tokenizer.unk_token_id in ids
    ]


def add_characters(tokenizer: Any, characters: list[str]) -> list[int]:
    """Add characters as tokens and return their ids, or add none if the tokenizer is of another kind than T5's.

    They join the SentencePiece vocabulary itself: after an added token, decoding would put a space.
    """
    if not (backend := getattr(tokenizer, "backend_tokenizer", None)):
        return []
    model = json.loads(backend.to_str())["model"]
    if model["type"] != "Unigram" or len(model["vocab"]) != len(tokenizer):
        return []
    pieces = [(piece, score) for piece, score in model["vocab"]]
    lowest = min(score for _, score in pieces)
    backend.model = models.Unigram(
        [*pieces, *((x, lowest) for x in characters)], model["unk_id"], model["byte_fallback"]
    )
    return list(range(len(pieces), len(pieces) + len(characters)))


@torch.no_grad()
def add_to_model(model: Any, pieces: dict[int, list[int]]) -> None:
    """Each new id starts from the mean of its old pieces, at the input and at the output."""
    if max(pieces) >= model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(max(pieces) + 1, mean_resizing=False)
    rows = model.get_input_embeddings().num_embeddings
    inside = set(model.base_model.parameters())
    in_head = (tensor for tensor in model.parameters() if tensor not in inside and len(tensor) == rows)
    output = model.get_output_embeddings()
    for table in {model.get_input_embeddings().weight, *in_head, *([] if output is None else [output.weight])}:
        for new, old in pieces.items():
            table[new] = table[old].mean(0)
