"""Masked language modelling."""

from __future__ import annotations

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tlkit.console import say, warn
from tlkit.data.examples import Example
from tlkit.data.text.new_words import LEAST_OCCURRENCES, fragmented_words
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.whole_words import passages
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing
from tlkit.reports.record import Record
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.base.top_k import TopKOptions
from tlkit.tasks.language_models.base import LanguageModel, LanguageModelTraining
from tlkit.tasks.language_models.fill import Fill
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import HeadSpec, PretrainedModel

# A split gives the percentages of the chosen tokens that become the mask, become a random token, and stay.
BERT_RATE, BERT_SPLIT = 0.15, "80/10/10"
NOISY_RATE, NOISY_SPLIT = 0.4, "50/30/20"  # These keep a text that is read many times from being learned by heart.


class MlmTraining(LanguageModelTraining):
    task: Mlm

    def record_entries(self) -> dict[str, Any]:
        return {} if self.task.added_words is None else {"added_words": self.task.added_words}

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Any) -> None:
        from tlkit.models.heads.sampled_softmax import SampledSoftmax

        if self.task.sampled_softmax:
            counts = sum(np.bincount(ids, minlength=len(self.task.is_special)) for ids in windows.values("ids"))
            self.task._sampler = SampledSoftmax(model, counts * ~self.task.is_special)

    def extra_tensors(self, pretrained: PretrainedModel, model: Any) -> dict[str, Any]:
        from tlkit.models.saving import unused_tensors

        return unused_tensors(pretrained, model)


class MlmPredicting(Predicting):
    task: Mlm

    def through(self) -> Fill:
        return Fill(self.task.tokens, self.task.top_k)

    def check_inputs(self, examples: Iterable[Example]) -> None:
        mask = self.through().mask
        masked = Counter(bool(mask.search(example.text)) for example in examples)
        if masked[False] and not masked[True]:
            raise TlkitError(
                "This is a masked language model, with no labels to predict. Put [MASK] in a text for it to fill in, "
                "train it with `tlkit finetune`, or get vectors with `tlkit extract`."
            )
        if masked[False]:
            warn(f"{masked[False]:,} of {masked.total():,} texts have no [MASK] to fill in.")

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        """Return a row for each guess in a prediction of `Fill`."""
        rows = [
            {"start": mask["start"], "end": mask["end"], "rank": rank, **guess}
            for mask in prediction["masks"]
            for rank, guess in enumerate(mask["top"], 1)
        ]
        return rows or [dict.fromkeys(("start", "end", "rank", "token", "score"))]


class MlmReport(Report):
    pipeline = "fill-mask"

    def example_input(self, record: Record) -> str:
        return '"A text with a [MASK] in it."'


class Mlm(LanguageModel):
    name = "mlm"
    head: ClassVar[HeadSpec] = "masked_lm"
    counted = "masked_tokens"
    PredictOptions = TopKOptions
    top_k: int | None = None
    mask_rate = dev_mask_rate = BERT_RATE
    mask_split = BERT_SPLIT
    whole_word = False
    added_words: list[str] | None = None
    sampled_softmax = False
    _sampler: Any = None
    training = MlmTraining()
    predicting = MlmPredicting()
    report = MlmReport()

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        super().__init__(tokens)
        self.mask_id = tokens.tokenizer.mask_token_id
        if self.mask_id is None:
            raise TlkitError("This model's tokenizer has no mask token, so it is not a masked language model.")
        self._new_pieces: dict[int, list[int]] = {}
        self._read_vocabulary()

    def _read_vocabulary(self) -> None:
        self.is_special = np.zeros(len(self.tokens.tokenizer), dtype=bool)
        self.is_special[self.tokens.tokenizer.all_special_ids] = True
        self.ordinary_ids = np.flatnonzero(~self.is_special)

    def initialize(self, data: TrainingData) -> None:
        self.restore({name: data.settings[name] for name in ("whole_word", "dev_mask_rate") if name in data.settings})
        if count := data.settings.get("add_words"):
            words = fragmented_words(data.train, self.tokens, count)
            if len(words) < count:
                warn(
                    f"--add-words {count}: only {len(words):,} words are in pieces and occur {LEAST_OCCURRENCES} times."
                )
            say(f"New tokens: {listing(words)}.")
            self.add_words(words)

    def choose_settings(self, data: TrainingData, *, repeats: bool) -> dict[str, Any]:
        self.mask_rate = data.settings["mask_rate"] or (NOISY_RATE if repeats else BERT_RATE)
        self.mask_split = data.settings["mask_split"] or (NOISY_SPLIT if repeats else BERT_SPLIT)
        self.sampled_softmax = self._samples(data)
        return {"mask_rate": self.mask_rate, "mask_split": self.mask_split, "sampled_softmax": self.sampled_softmax}

    def _samples(self, data: TrainingData) -> bool:
        """Tell whether to train with a sampled softmax. Left open, that follows the output layer's cost."""
        from tlkit.models.heads.sampled_softmax import is_costly, suits

        config, given = data.pretrained.config, data.settings["sampled_softmax"]
        is_possible = self.head == Mlm.head and suits(config)
        if given and not is_possible:
            raise TlkitError(
                "--sampled-softmax is for --objective mlm, with a large vocabulary and a model of BERT's kind."
            )
        return is_possible and is_costly(config, self.mask_rate) if given is None else given

    def restore(self, record: dict[str, Any]) -> None:
        self.mask_rate, self.whole_word = record.get("mask_rate", self.mask_rate), record.get("whole_word", False)
        self.dev_mask_rate = record.get("dev_mask_rate", BERT_RATE)

    def state(self) -> dict[str, Any]:
        return {"mask_rate": self.mask_rate, "dev_mask_rate": self.dev_mask_rate, "whole_word": self.whole_word}

    def add_words(self, pieces: dict[str, list[int]]) -> None:
        from tlkit.models.vocabulary import add_to_tokenizer

        self.added_words = list(pieces)
        add_to_tokenizer(self.tokens.tokenizer, pieces)
        self._new_pieces = {self.tokens.tokenizer.convert_tokens_to_ids(word): ids for word, ids in pieces.items()}
        self._read_vocabulary()

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.vocabulary import add_to_model

        model = self._load(pretrained, changes)
        if self._new_pieces:
            add_to_model(model, self._new_pieces)
        return model

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        is_sampled = self._sampler is not None and self._sampler.layer.training
        return self._sampler.loss(outputs, targets) if is_sampled else super().loss(outputs, targets)

    def _load(self, pretrained: PretrainedModel, changes: dict[str, Any]) -> Any:
        return pretrained.load(self.head, may_be_new=True, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Cut each document into blocks of about equal length."""
        texts, capacity = [example.text for example in examples], self.tokens.capacity()
        if self.whole_word:
            parts = (passage.blocks(capacity, by_sentence=False) for passage in passages(self.tokens, texts))
            windows = [[self.block(block.ids, block.words) for block in blocks] for blocks in parts]
        else:
            even = (np.array_split(ids, max(1, math.ceil(len(ids) / capacity))) for ids in self.tokens.texts(texts))
            windows = [[self.block(ids, ids[:0]) for ids in blocks] for blocks in even]
        windows = [[block for block in blocks if len(block.positions)] for blocks in windows]
        if training:
            return windows
        # A block's own content seeds its masks for scoring: the same in any order, batch or run.
        masked = partial(self._masked, rate=self.dev_mask_rate, split=BERT_SPLIT)
        return [[masked(block, (zlib.crc32(block.ids.tobytes()),)) for block in blocks] for blocks in windows]

    def block(self, ids: np.ndarray, words: np.ndarray) -> Window:
        return self.maskable(self.tokens.frame(ids), words + self.tokens.offset)

    def maskable(self, ids: np.ndarray, words: np.ndarray) -> Window:
        """Make a window whose `positions` may be masked. Its `groups` say how many in a row are masked together."""
        positions = np.flatnonzero(~self.is_special[ids])
        if not self.whole_word:
            return Window(ids, positions)
        return Window(
            ids, positions, groups=np.unique(np.searchsorted(words, positions, "right"), return_counts=True)[1]
        )

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        return self._masked(window, key, self.mask_rate, self.mask_split)

    def _masked(self, window: Window, key: tuple[int, ...], rate: float, split: str) -> Window:
        """Every word is as likely to be chosen as any other, so that long ones are not passed over."""
        random = np.random.default_rng(key)
        sizes = np.ones(len(window.positions), np.int64) if window.groups is None else window.groups
        # Rounded at random to keep the rate, but never to none: every block has a loss.
        count = max(1, math.floor(rate * len(sizes) + random.random()))
        chosen = np.zeros(len(sizes), dtype=bool)
        chosen[random.choice(len(sizes), count, replace=False)] = True
        positions = window.positions[chosen.repeat(sizes)]
        ids, roll = window.ids.copy(), random.random(count).repeat(sizes[chosen])
        masked_share, random_share, _ = (int(percent) / 100 for percent in split.split("/"))
        ids[positions[roll < masked_share]] = self.mask_id
        replaced = positions[roll >= 1 - random_share]
        ids[replaced] = self.ordinary_ids[random.integers(len(self.ordinary_ids), size=len(replaced))]
        return Window(ids, positions, window.ids[positions])
