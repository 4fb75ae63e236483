"""The multimodal RNN (section 3.2), which sees the image once, as a bias of its first step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tlkit.lab.images.regions import ImageFolder, ImageLabels, ImageOptions, ImagePredicting, ImageRows, ImageTask
from tlkit.lab.layers import Linear, token_table
from tlkit.lab.translation import (
    SPECIAL,
    START,
    EncoderDecoder,
    SearchOptions,
    Translation,
    TranslationOptions,
    TranslationPredicting,
    TranslationScoring,
)
from tlkit.tasks import Example, Record, TextOutputsReport, Window, kinds

LONGEST = 30  # words in a caption


class CaptionerModel(EncoderDecoder):
    def __init__(self, tokens: int, region_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.embedding, self.dropout = token_table(tokens, width), nn.Dropout(dropout)
        self.image, self.word, self.recurrent = (
            Linear(region_width, width),
            Linear(width, width),
            Linear(width, width, bias=False),
        )
        self.output = Linear(width, width)
        nn.init.eye_(self.recurrent.weight).data.mul_(0.5)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, float]:
        return self.image(self.dropout(source)), source.new_ones(len(source), 1), 0.0

    def decode(self, tokens: Tensor, memory: Tensor, real: Tensor) -> tuple[Tensor, float]:
        states = list[Tensor]()
        for word in self.word(self.dropout(self.embedding(tokens) * self.word.in_features**0.5)).unbind(1):
            states.append((word + (self.recurrent(states[-1]) if states else memory)).relu())
        return self.output(self.dropout(torch.stack(states, 1))), 0.0


class CaptionerScoring(TranslationScoring):
    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return super().metric_inputs(predictions, [caption.lower() for caption in gold])


class CaptionerPredicting(ImagePredicting, TranslationPredicting):
    task: Any


class CaptionerReport(TextOutputsReport):
    pipeline = "image-to-text"

    def example_input(self, record: Record) -> str:
        return '"photo.jpg"'


class Captioner(ImageTask, Translation):
    """A sentence for each image. It is scored against one caption at a time, in lower case."""

    class Options(ImageOptions, TranslationOptions):
        sees_image: bool = Field(True, description="Without the image, the model learns only what captions are like.")

    class PredictOptions(ImageFolder, SearchOptions):
        pass

    name = "captioner"
    label_kind = replace(kinds.TARGET, rows=ImageRows, any_is_right=True)
    control = "wrong_image"
    sees_image: bool
    scoring = CaptionerScoring()
    label_space: Any = ImageLabels()
    predicting = CaptionerPredicting()
    report = CaptionerReport()

    def build(self) -> EncoderDecoder:
        module = CaptionerModel(len(self.tokens.tokenizer), self.region_width, self.width, self.dropout)
        module.label_smoothing, module.special_tokens = self.label_smoothing, len(SPECIAL) + 1  # with the unknown word
        return module

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """A window's `slots` are the vector of its whole image, which in training `draw` adds."""
        if training:
            return [[self.window(x[:0], START, x)] for x in self.tokens.texts([example.label for example in examples])]
        empty = self.window(np.zeros(0, int), START, None)
        return [[replace(empty, slots=regions[0])] for regions in self.regions(self.shown(examples))]

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        return replace(window, slots=self.regions([self.examples[key[2]]])[0][0])

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        images = np.stack([np.asarray(window.slots) for window in windows])
        return super().collate(windows) | {"source": images * self.sees_image}

    def longest(self, source: Tensor) -> Tensor:
        return torch.full((len(source),), min(LONGEST, self.tokens.max_length), device=source.device)

    @classmethod
    def tally(cls, rows: Sequence[dict[str, Any]], positive: str | None = None) -> Any:
        return super().tally([row | {"gold": row["gold"].lower()} for row in rows])
