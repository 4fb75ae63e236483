"""Learning to translate from text in one language at a time (Sennrich et al. 2016; Lample et al. 2018).

One model translates in both directions. It turns a sentence into the other language, and learns to get the sentence
back. Each such source is made anew by the latest weights, so the two directions improve each other as training goes on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from tlkit import TlkitError
from tlkit.lab.layers import END, PAD, padded
from tlkit.lab.search import beam_search
from tlkit.lab.transformer import Transformer, TransformerModel, TransformerOptions
from tlkit.lab.translation import BACK, START, TranslationTraining
from tlkit.tasks import Example, Files, Reader, Split, TrainingData, Window, kinds

DROPPED, FARTHEST_MOVE = 0.1, 3  # Lample et al.'s noise
LEAST_SHARE = 0.05  # of a token's occurrences that must be in a language
SIDES = {"source_text": BACK, "target_text": START}  # each option, with the tag of its language


class BackTranslatingModel(TransformerModel):
    def forward(self, batch: Any) -> Tensor:
        """`batch["through"]` has the tag of the language that a row's source is first translated into, or PAD."""
        source, through = batch["source"], batch["through"]
        if (rows := through != PAD).any():
            source = self.translated(source, rows, through[rows], batch["allowed"])
        return self.losses(batch, *self.encode(source))

    @torch.no_grad()
    def translated(self, source: Tensor, rows: Tensor, tags: Tensor, allowed: Tensor) -> Tensor:
        """Only the tokens that are `allowed` in a language are written, or a new model would just copy its source."""
        was_training, longest = self.training, (source[rows] != PAD).sum(1) + 3
        self.eval()
        longest = longest.clamp(max=self.longest - 1)
        step, penalties = self.stepper(source[rows], tags), allowed[tags - START].float().log()
        outputs = iter(beam_search(lambda own, prefixes: step(own, prefixes) + penalties[own], longest, 1, 0))
        self.train(was_training)
        ids = [[*next(outputs).ids, END] if is_new else old for old, is_new in zip(source.tolist(), rows, strict=True)]
        return torch.from_numpy(padded(list(map(np.array, ids)))).to(source.device)


class BackTranslationTraining(TranslationTraining):
    def data(self, train: Split, settings: Any) -> Split:
        """Add the sentences with no translation, each as its own label and with its language's tag as `source`."""
        reader = Reader(kinds.UNLABELLED, "text", settings.encoding, unit="line")
        texts = {
            tag: reader.read(given, labels=False) for name, tag in SIDES.items() if (given := getattr(settings, name))
        }
        if any(isinstance(x.source, dict) and x.source.get("language") for x in train):
            raise TlkitError("Back-translation is between two languages, so its rows can't have a column `language`.")

        def read() -> Iterator[Example]:
            yield from train if settings.pair_copies else ()
            for tag, text in texts.items():
                yield from (Example(x.text, label=x.text, where=x.where, source=tag) for x in text if x.text.strip())

        names = " and ".join(text.public_name for text in texts.values())
        how = f"{train.description}; with {names}" if settings.pair_copies else f"not trained on; {names} were"
        return replace(train, read=read, description=how)


class BackTranslation(Transformer):
    """A Transformer that also learns from text with no translation, or from that alone."""

    class Options(TransformerOptions):
        section = "Text with no translation"
        source_text: Files = Field(None, description="Sentences in the sources' language, one on each line.")
        target_text: Files = Field(None, description="Sentences in the targets' language, one on each line.")
        pair_copies: int = Field(
            2, ge=0, description="Times that an epoch holds each row of --train. 0 is unsupervised."
        )
        back_from: int = Field(2, ge=1, description="The first epoch with back-translation. Those before it denoise.")
        denoising: float = Field(
            0.25, ge=0, le=1, description="The share of those sentences that are still denoised then."
        )

        @model_validator(mode="after")
        def _has_text(self) -> Self:
            if self.target_text is None or (self.source_text is None and not self.pair_copies):
                raise ValueError("Give --target-text and, with no pairs, --source-text too.")
            return self

    name = "back-translation"
    Model = BackTranslatingModel
    pair_copies: int
    back_from: int
    denoising: float
    allowed = np.zeros(0, bool)  # for each of the two languages, the tokens that its text has
    training = BackTranslationTraining()

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        counts = np.zeros((2, len(self.tokens.tokenizer)))
        for window in data.windows(self):
            np.add.at(counts[window.ids[np.asarray(window.segments)[0]] - START], np.asarray(window.targets), 1)
        self.allowed = counts > LEAST_SHARE * counts.sum(0)
        self.allowed[:, END] = True

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        if not training:
            return super().encode(examples, training=False)
        encoded = []
        sources, targets = (
            self.tokens.texts(texts) for texts in zip(*((x.text, x.label) for x in examples), strict=True)
        )
        for example, source, target in zip(examples, sources, targets, strict=True):
            if isinstance(tag := example.source, int):
                encoded.append([replace(self.window(source, tag, target), slots=np.array([START + BACK - tag]))])
            else:
                encoded.append(
                    [self.window(source, START, target), self.window(target, BACK, source)] * self.pair_copies
                )
        return encoded

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        """A sentence with no translation is either back-translated, for which it keeps its `slots`, or given noise."""
        (_, epoch, _), random = key, np.random.default_rng(key)
        if window.slots is None or (epoch + 1 >= self.back_from and random.random() >= self.denoising):
            return window
        read = np.asarray(window.segments)[0]
        ids = window.ids[: read - 1]
        return self.window(noisy(ids, random), window.ids[read], window.ids[read + 1 :])

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        through = np.array([PAD if window.slots is None else window.slots[0] for window in windows], np.int64)
        return super().collate(windows) | {"through": through, "allowed": self.allowed}


def noisy(ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Drop some tokens, and move the others by a few places."""
    order = np.argsort(np.arange(len(ids)) + random.uniform(0, FARTHEST_MOVE + 1, len(ids)))
    return ids[order][random.random(len(ids)) >= DROPPED]
