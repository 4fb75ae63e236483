"""BERT's own objective: masked language modelling on pairs of passages, and whether the second follows the first."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.console import warn
from tlkit.data.examples import Example
from tlkit.data.text.whole_words import Passage, passages
from tlkit.data.text.windows import Window
from tlkit.engine.objectives import Objective
from tlkit.errors import TlkitError
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.language_models.base import LanguageModelScoring
from tlkit.tasks.language_models.mlm import Mlm

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel

FOLLOWS, RANDOM = 0, 1  # as in BERT's head
HEAD = np.zeros(1, np.int64)  # the position at which that head is read
TRIES = 100


def no_head(pretrained: PretrainedModel) -> TlkitError:
    return TlkitError(
        f"{pretrained.name} has no next-sentence head, which --objective mlm+nsp trains. "
        "Use --objective mlm, or a checkpoint such as google-bert/bert-base-cased."
    )


class TokensAndPairs(Objective):
    """The mean loss of the masked tokens plus that of the pairs."""

    def weights(self, windows: Sequence[Window]) -> list[np.ndarray]:
        is_pair = [np.asarray(window.targets) < 0 for window in windows]
        pairs, targets = sum(int(marks.sum()) for marks in is_pair), sum(map(len, is_pair))
        return [np.where(marks, 1 / max(pairs, 1), 1 / (targets - pairs)) for marks in is_pair]


class MlmNspScoring(LanguageModelScoring):
    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        scores = super().score([prediction[:2] for prediction in predictions], gold)
        right, pairs = (sum(prediction[at] for prediction in predictions) for at in (2, 3))
        return scores | ({"nsp_accuracy": right / pairs, "pairs": pairs} if pairs else {})


class MlmNsp(Mlm):
    """An output is the vocabulary's logits and then the head's two, so the head's targets are -2 and -1.

    A stored window is a block without special tokens: `positions` are its sentences, `groups` its words, and `slots`
    names its document. Each epoch makes a new pair of it.
    """

    head = "pretraining"
    objective = TokensAndPairs()
    _blocks: Any = ()
    scoring = MlmNspScoring()

    @classmethod
    def check_suits(cls, pretrained: PretrainedModel, settings: Mapping[str, Any]) -> None:
        pretrained.check_suits(Mlm.head)
        if pretrained.config.model_type != "bert":
            raise no_head(pretrained)

    def _load(self, pretrained: PretrainedModel, changes: dict[str, Any]) -> Any:
        from tlkit.models.pretrained import LacksWeights

        try:
            return pretrained.load(self.head, **changes)
        except LacksWeights:
            raise no_head(pretrained) from None

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Cut documents into blocks.

        Scoring has the blocks of plain MLM, so that perplexity means the same, and unmasked pairs.
        """
        encoded, capacity = [], self.tokens.capacity(2)
        for passage in passages(self.tokens, [example.text for example in examples]):
            document = np.array([zlib.crc32(passage.ids.tobytes()) >> 1])
            blocks = [x for x in passage.blocks(capacity, by_sentence=True) if not self.is_special[x.ids].all()]
            encoded.append([Window(x.ids, x.sentences, groups=x.words, slots=document) for x in blocks])
        if training:
            return encoded
        others, scored = [block for blocks in encoded for block in blocks], super().encode(examples, training=False)
        for windows, own in zip(scored, encoded, strict=True):
            for block in own:
                parts, label = self._pair(block, others, np.random.default_rng(zlib.crc32(block.ids.tobytes())))
                if label is not None:
                    ids, types = self.tokens.frame_pair(*(part.ids for part in parts))
                    windows.append(Window(ids, HEAD, np.array([label - 2]), types))
        return scored

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        windows = data.windows(self)
        count = len(windows)
        self._blocks, single, documents = windows, 0, set[int]()
        for window in windows:
            single += len(window.positions) == 1
            if len(documents) < 2:
                documents.add(_document(window))
        if len(documents) < 2:
            raise TlkitError(
                "--objective mlm+nsp needs at least two documents to train on. Separate them by blank lines."
            )
        if single > count / 2:
            warn(
                f"{single:,} of {count:,} blocks hold one sentence, so their pairs are halves of it. "
                "Keep a document's sentences together, and separate documents by blank lines."
            )

    def _pair(self, block: Window, others: Any, random: np.random.Generator) -> tuple[list[Passage], int | None]:
        """A block of one word stays alone, with no label."""
        parts = _halves(block, random)
        if len(parts) == 1:
            return parts, None
        for _ in range(TRIES if random.random() < 0.5 else 0):
            other = others[int(random.integers(len(others)))]
            if _document(other) != _document(block):
                room = self.tokens.capacity(2) - len(parts[0].ids)
                return [parts[0], _halves(other, random)[-1].blocks(room, by_sentence=True)[0]], RANDOM
        return parts, FOLLOWS

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        parts, label = self._pair(window, self._blocks, np.random.default_rng([1, *key]))
        if label is None:
            return super().draw(self.block(parts[0].ids, parts[0].words), key)
        first, second = parts
        ids, types = self.tokens.frame_pair(first.ids, second.ids)
        words = np.append(first.words + self.tokens.offset, second.words + len(ids) - len(second.ids) - 1)
        masked = super().draw(self.maskable(ids, words), key)
        return Window(masked.ids, np.append(HEAD, masked.positions), np.append(label - 2, ids[masked.positions]), types)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        of_tokens = super().loss(outputs[:, :-2], targets.clamp(min=0))
        return torch.where(targets < 0, super().loss(outputs[:, -2:], (targets + 2).clamp(max=1)), of_tokens)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> tuple[Any, ...]:
        """Return what MLM does, and then the number of pairs that were told rightly and of all pairs."""
        blocks = sum(window.types is None for window in windows)
        right = sum(bool(losses[0] < np.log(2)) for losses in outputs[blocks:])
        return *super().decode(example, windows[:blocks], outputs[:blocks]), right, len(windows) - blocks


def _document(block: Window) -> int:
    return int(np.asarray(block.slots)[0])


def _halves(block: Window, random: np.random.Generator) -> list[Passage]:
    """Cut between sentences, or else between words."""
    passage = Passage(block.ids, np.asarray(block.groups), block.positions)
    cuts = (passage.sentences if len(passage.sentences) > 1 else passage.words)[1:]
    if not len(cuts):
        return [passage]
    cut = int(random.choice(cuts))
    return [passage[:cut], passage[cut:]]
