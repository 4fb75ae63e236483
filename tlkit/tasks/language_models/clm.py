"""Causal language modelling."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.language_models.base import LanguageModel


class Clm(LanguageModel):
    name = "clm"
    head = "clm"
    pipeline = "text-generation"
    counted = "predicted_tokens"

    @classmethod
    def for_inference(cls, tokens: Tokens, labels: list[str], record: dict[str, Any]) -> Self:
        return cls(tokens)

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Each document in blocks of about equal length. Each of its tokens, and its end, is predicted once."""
        end = self.tokens.tokenizer.eos_token_id
        start = end if self.tokens.tokenizer.bos_token_id is None else self.tokens.tokenizer.bos_token_id
        encoded = []
        for ids in self.tokens.texts([example.text for example in examples]):
            whole = np.concatenate([[start], ids, [end]], dtype=np.int32)
            blocks = np.array_split(np.arange(len(ids) + 1), math.ceil((len(ids) + 1) / self.tokens.max_length))
            encoded.append([Window(whole[at], np.arange(len(at)), whole[at + 1]) for at in blocks if len(ids)])
        return encoded
