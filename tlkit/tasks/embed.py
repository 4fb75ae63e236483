"""Feature extraction: a vector for each word, token or sentence."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from tlkit.config.settings import EmbedderSettings
from tlkit.data.context import in_documents
from tlkit.data.examples import Example
from tlkit.data.tokens import Pieces, Tokens
from tlkit.data.windows import Cut, Window, overlapping_cuts
from tlkit.data.words import Splitter
from tlkit.engine.task import Task
from tlkit.features.layers import combine
from tlkit.features.pooling import merge_windows, pool_groups
from tlkit.models.batch import Batch


class Embed(Task):
    """Layers are combined for each token first, and tokens are pooled after."""

    def __init__(self, tokens: Tokens, splitter: Splitter, settings: EmbedderSettings, level: str, width: int) -> None:
        self.tokens, self.settings, self.level, self.width = tokens, settings, level, width
        self.splitter = splitter
        self.pooling = "max" if level == "sentence" and settings.sentence_pool == "max" else "mean"

    def gather(self, examples: Iterable[Example]) -> Iterable[Example]:
        return in_documents(examples) if self.settings.context == "document" else examples

    def _pieces(self, examples: Sequence[Example]) -> list[Pieces]:
        """Words are tokenized one by one. Other raw text is tokenized whole, each token counting as a word."""
        by_word = [self.level == "word" or example.words is not None for example in examples]
        split = iter(
            self.tokens.words([self.splitter.words(x) for x, flag in zip(examples, by_word, strict=True) if flag])
        )
        whole = iter(self.tokens.texts([x.text for x, flag in zip(examples, by_word, strict=True) if not flag]))
        return [next(split) if flag else Pieces(ids := next(whole), np.arange(len(ids) + 1)) for flag in by_word]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        encoded = []
        sentences = iter(self._pieces([sentence for example in examples for sentence in example.sentences]))
        for example in examples:
            pieces = self._joined([next(sentences) for _ in example.parts]) if example.parts else next(sentences)
            cuts = overlapping_cuts(len(pieces.ids), self.tokens.capacity(), pieces.bounds)
            window = self._sentence_window if self.level == "sentence" and not example.parts else self._unit_window
            encoded.append([found for cut in cuts if len((found := window(pieces, cut)).picks)])
        return encoded

    def _joined(self, sentences: list[Pieces]) -> Pieces:
        """A document. For sentence vectors, each sentence counts as one word."""
        if self.level == "sentence":
            ids = [x.ids if len(x.ids) else np.array([self.tokens.unknown], np.int32) for x in sentences]
            return Pieces(np.concatenate(ids), np.cumsum([0, *map(len, ids)]))
        sizes = np.concatenate([[0], *(np.diff(x.bounds) for x in sentences)])
        return Pieces(np.concatenate([x.ids for x in sentences]), sizes.cumsum())

    def _sentence_window(self, pieces: Pieces, cut: Cut) -> Window:
        """Mean and max take in the special tokens at both ends of the text, as sentence-transformers does."""
        ids, shift = self.tokens.frame(pieces.ids[cut.start : cut.end]), self.tokens.offset - cut.start
        first = cut.own_start + shift if cut.start else 0
        end = cut.own_end + shift if cut.end < len(pieces.ids) else len(ids)
        picks = np.arange(1) if self.settings.sentence_pool == "cls" else np.arange(first, end)
        return Window(ids, picks, groups=np.array([len(picks)]), slots=np.zeros(1, dtype=np.int64))

    def _unit_window(self, pieces: Pieces, cut: Cut) -> Window:
        pool = self.settings.word_pool
        if self.level != "word" or pool == "mean":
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

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        """For each sentence, its rows and what they stand for."""
        rows = merge_windows(windows, outputs, self.pooling) if windows else np.zeros((0, self.width), np.float32)
        meanings: list[dict[str, Any]]
        if self.level == "sentence":
            meanings, sizes = [{"text": x.text} for x in example.sentences], [1] * len(example.sentences)
        else:
            if self.level == "word":
                units = list(map(self.splitter.words, example.sentences))
            else:
                units = [
                    self.tokens.tokenizer.convert_ids_to_tokens(x.ids.tolist()) for x in self._pieces(example.sentences)
                ]
            meanings, sizes = [{f"{self.level}s": names} for names in units], list(map(len, units))
        found = list(zip(np.split(rows, np.cumsum(sizes[:-1], dtype=int)), meanings, strict=True))
        return found if example.parts else found[0]
