"""Feature extraction: a vector for each word, token, span, sentence or passage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tlkit.config.features import EmbedderSettings
from tlkit.data.examples import Example
from tlkit.data.text.context import in_documents
from tlkit.data.text.tokens import Pieces, Tokens, touched
from tlkit.data.text.windows import Cut, Window, overlapping_cuts
from tlkit.data.text.words import Splitter
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError, quoted
from tlkit.features.layers import combine
from tlkit.features.pooling import merge_windows, pool_array, pool_groups

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch

OF_TEXTS = ("sentence", "passage")  # the levels that are pooled as --sentence-pool says


class Vectors(NamedTuple):
    pooled: tuple[int, ...]  # the shape of one before `steps`
    shape: tuple[int, ...]  # and after them
    steps: list[Callable[[Any], Any]]


class Embed(BaseTask):
    """Layers are combined for each token first, and tokens are pooled after."""

    def __init__(
        self,
        tokens: Tokens,
        splitter: Splitter,
        settings: EmbedderSettings,
        level: str,
        vectors: Vectors,
        prompt: str = "",
        pools_prompt: bool = True,
    ) -> None:
        self.tokens, self.settings, self.level, self.vectors = tokens, settings, level, vectors
        self.splitter, self.prompt = splitter, prompt
        # sentence-transformers counts the prompt by itself, where its last space may be a token.
        self._unpooled = tokens.offset + len(tokens.encodings([prompt])[0]) if prompt and not pools_prompt else 0
        self.prompt_length = len(tokens.texts([prompt])[0])
        if self.prompt_length > tokens.capacity() / 2:
            raise TlkitError(f"The prompt takes over half of a window of {tokens.max_length} tokens. Shorten it.")
        chosen = settings.span_pool if level == "span" else settings.sentence_pool if level in OF_TEXTS else None
        self.pooling = "max" if chosen == "max" else "mean"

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
        if self.prompt:
            return list(map(self._prompted, self.tokens.texts([self.prompt + example.text for example in examples])))
        encoded = []
        all_pieces = iter(self._pieces([sentence for example in examples for sentence in example.sentences]))
        for example in examples:
            sentences = [next(all_pieces) for _ in example.sentences]
            pieces = self._joined(sentences) if example.parts else sentences[0]
            cuts = overlapping_cuts(len(pieces.ids), self.tokens.capacity(), pieces.bounds)
            if self.level == "span":
                starts = np.cumsum([0, *(len(x.ids) for x in sentences)])
                spans = np.concatenate([self._spans(x) + at for x, at in zip(example.sentences, starts, strict=False)])
                windows = [self._span_window(pieces, cut, spans) for cut in cuts]
            elif self.level == "sentence" and not example.parts:
                windows = [self._sentence_window(pieces.ids, cut, pieces.ids[:0]) for cut in cuts]
            else:
                windows = [self._unit_window(pieces, cut) for cut in cuts]
            encoded.append([window for window in windows if len(window.positions)])
        return encoded

    def _prompted(self, ids: np.ndarray) -> list[Window]:
        """The prompt is tokenized with its text, and begins each window of it."""
        prompt, text = np.split(ids, [self.prompt_length])
        cuts = overlapping_cuts(len(text), self.tokens.capacity() - len(prompt))
        return [self._sentence_window(text, cut, prompt) for cut in cuts]

    def whole_window(self, prompt: np.ndarray, text: np.ndarray) -> Window:
        """Return the window of a text that fits one, from its tokens and its prompt's."""
        return self._sentence_window(text, Cut(0, len(text), 0, len(text)), prompt)

    def _joined(self, sentences: list[Pieces]) -> Pieces:
        """Join the sentences of a document. For sentence vectors, each sentence counts as one word."""
        if self.level == "sentence":
            ids = [x.ids if len(x.ids) else np.array([self.tokens.unknown], np.int32) for x in sentences]
            return Pieces(np.concatenate(ids), np.cumsum([0, *map(len, ids)]))
        sizes = np.concatenate([[0], *(np.diff(x.bounds) for x in sentences)])
        return Pieces(np.concatenate([x.ids for x in sentences]), sizes.cumsum())

    def _sentence_window(self, text: np.ndarray, cut: Cut, prompt: np.ndarray) -> Window:
        """Mean and max take in the special tokens at both ends of the text, as sentence-transformers does."""
        ids = self.tokens.frame(np.concatenate([prompt, text[cut.start : cut.end]]))
        shift = self.tokens.offset + len(prompt) - cut.start
        first = cut.own_start + shift if cut.start else min(self._unpooled, len(ids) - 1)
        end = cut.own_end + shift if cut.end < len(text) else len(ids)
        cls = min(self._unpooled, len(ids) - 1) or self.tokens.cls_position(ids)
        single = {"cls": cls, "last": len(ids) - 1}.get(self.settings.sentence_pool)
        positions = np.arange(first, end) if single is None else np.array([single])
        return Window(ids, positions, groups=np.array([len(positions)]), slots=np.zeros(1, dtype=np.int64))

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
        return self._window(pieces, cut, positions, groups, slots)

    def _span_window(self, pieces: Pieces, cut: Cut, spans: np.ndarray) -> Window:
        owned = spans.clip(cut.own_start, cut.own_end)
        slots = np.flatnonzero(owned[:, 0] < owned[:, 1])
        positions = np.concatenate([slots[:0], *(np.arange(*owned[slot]) for slot in slots)])
        return self._window(pieces, cut, positions, owned[slots, 1] - owned[slots, 0], slots)

    def _window(self, pieces: Pieces, cut: Cut, positions: np.ndarray, groups: np.ndarray, slots: np.ndarray) -> Window:
        ids = self.tokens.frame(pieces.ids[cut.start : cut.end])
        return Window(ids, positions - cut.start + self.tokens.offset, groups=groups, slots=slots)

    def _spans(self, sentence: Example) -> np.ndarray:
        """Return for each span, the first token that stands for it and the one after the last."""
        if not sentence.spans:
            return np.zeros((0, 2), dtype=np.int64)
        places, ranges = self.tokens.places(sentence), []
        for start, end in sentence.spans:
            inside = touched(places, start, end)
            if not len(inside):
                shown = quoted(sentence.text[start:end])
                raise TlkitError(f"{sentence.where}: the tokenizer makes no token of {shown}, at {start} to {end}.")
            inside = {"first": inside[:1], "last": inside[-1:]}.get(self.settings.span_pool, inside)
            ranges.append((inside[0], inside[-1] + 1))
        return np.array(ranges)

    def sizes(self, sentences: Sequence[Example]) -> list[int]:
        """Count the vectors that each sentence gets."""
        if self.level == "token":
            return [len(pieces.ids) for pieces in self._pieces(sentences)]
        if self.level == "word":
            return [len(self.splitter.words(sentence)) for sentence in sentences]
        return [1 if self.level == "sentence" else len(self._spans(sentence)) for sentence in sentences]

    def meaning(self, sentence: Example) -> dict[str, Any]:
        """Return what each of its vectors stands for, and where that is in its text."""
        text = sentence.text
        if self.level == "sentence":
            return {"text": text}
        if self.level == "token":
            names = self.tokens.tokenizer.convert_ids_to_tokens(self._pieces([sentence])[0].ids.tolist())
            return {"text": text, "tokens": names, "offsets": self.tokens.places(sentence).tolist()}
        places = self.splitter.places(sentence) if self.level == "word" else sentence.spans or []
        return {"text": text, f"{self.level}s": [text[start:end] for start, end in places], "offsets": places}

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return pool_groups(combine(outputs.float(), self.settings.combine), batch["groups"], self.pooling)

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        return pool_array(outputs, np.concatenate([x.groups for x in windows if x.groups is not None]), self.pooling)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> Any:
        rows = merge_windows(windows, outputs, self.pooling) if windows else np.zeros(0, np.float32)
        rows = rows.reshape(len(rows), *self.vectors.pooled)
        for step in self.vectors.steps:
            rows = step(rows)
        return np.split(rows, np.cumsum(self.sizes(example.parts)[:-1], dtype=int)) if example.parts else rows
