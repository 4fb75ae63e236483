"""Feature extraction: a vector for each word, token or sentence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tlkit.config.settings import EmbedderSettings
from tlkit.data.examples import Example
from tlkit.data.tokens import Pieces, Tokens
from tlkit.data.windows import Cut, Window, overlapping_cuts
from tlkit.data.words import words_of
from tlkit.engine.task import Task
from tlkit.features.layers import combine
from tlkit.features.pooling import merge_windows, pool_groups
from tlkit.models.batch import Batch


class Embed(Task):
    """Layers are combined for each token first, and tokens are pooled after."""

    def __init__(self, tokens: Tokens, settings: EmbedderSettings, level: str, width: int) -> None:
        self.tokens, self.settings, self.level, self.width = tokens, settings, level, width
        self.pooling = "max" if level == "sentence" and settings.sentence_pool == "max" else "mean"

    def _pieces(self, examples: Sequence[Example]) -> list[Pieces]:
        """Words are tokenized one by one. Other raw text is tokenized whole, each token counting as a word."""
        by_word = [self.level == "word" or example.words is not None for example in examples]
        split = iter(self.tokens.words([words_of(x) for x, flag in zip(examples, by_word, strict=True) if flag]))
        whole = iter(self.tokens.texts([x.text for x, flag in zip(examples, by_word, strict=True) if not flag]))
        return [next(split) if flag else Pieces(ids := next(whole), np.arange(len(ids) + 1)) for flag in by_word]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        encoded = []
        for pieces in self._pieces(examples):
            cuts = overlapping_cuts(len(pieces.ids), self.tokens.capacity(), pieces.bounds)
            window = self._sentence_window if self.level == "sentence" else self._unit_window
            encoded.append([found for cut in cuts if len((found := window(pieces, cut)).picks)])
        return encoded

    def _sentence_window(self, pieces: Pieces, cut: Cut) -> Window:
        """Mean and max take in the special tokens at both ends of the text, as sentence-transformers does."""
        ids, shift = self.tokens.frame(pieces.ids[cut.start : cut.end]), self.tokens.offset - cut.start
        first = cut.own_start + shift if cut.start else 0
        end = cut.own_end + shift if cut.end < len(pieces.ids) else len(ids)
        picks = np.arange(1) if self.settings.sentence_pool == "cls" else np.arange(first, end)
        return Window(ids, picks, groups=np.array([len(picks)]), slots=np.zeros(1, dtype=np.int64))

    def _unit_window(self, pieces: Pieces, cut: Cut) -> Window:
        pool = self.settings.word_pool
        if self.level == "token" or pool == "mean":
            positions = np.arange(cut.own_start, cut.own_end)
            units = positions if self.level == "token" else np.searchsorted(pieces.bounds, positions, "right") - 1
            slots, groups = np.unique(units, return_counts=True)
        else:
            standing_for = pieces.bounds[:-1] if pool == "first" else pieces.bounds[1:] - 1
            slots = np.arange(*standing_for.searchsorted([cut.own_start, cut.own_end]))
            positions, groups = standing_for[slots], np.ones(len(slots), dtype=np.int64)
        ids = self.tokens.frame(pieces.ids[cut.start : cut.end])
        return Window(ids, positions - cut.start + self.tokens.offset, groups=groups, slots=slots)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return pool_groups(combine(outputs.float(), self.settings.combine), batch["groups"], self.pooling)

    def decode(
        self, example: Example, windows: list[Window], outputs: list[np.ndarray]
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The rows, and what they stand for."""
        rows = merge_windows(windows, outputs, self.pooling) if windows else np.zeros((0, self.width), np.float32)
        if self.level == "token":
            ids = [int(token) for window in windows for token in window.ids[window.picks]]
            return rows, {"tokens": self.tokens.tokenizer.convert_ids_to_tokens(ids)}
        return rows, {"words": words_of(example)} if self.level == "word" else {"text": example.text}
