"""Ranking images and sentences by how well the words match the regions, and aligning the two (section 3.1)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tlkit import TlkitError
from tlkit.lab.gru import in_both_directions
from tlkit.lab.images.regions import BOXES, ImageFolder, ImageOptions, ImagePredicting, ImageRows, ImageTask
from tlkit.lab.layers import END, PAD, Linear, padded
from tlkit.tasks import Example, LabelKind, Record, Report, Scoring, ScratchOptions, Task, TrainingData, Window

GALLERY = 1000  # images that are ranked against each other, as in the paper's test sets
FEW_IMAGES = 20
MARGIN = 1.0


def pair_scores(regions: Tensor, words: Tensor, real: Tensor) -> Tensor:
    """Return (images, sentences): the sum over a sentence's words of each one's best product with a region."""
    return (torch.einsum("ird,std->istr", regions, words).amax(-1).float() * real).sum(-1)


def ranking_losses(scores: Tensor, same_image: Tensor) -> Tensor:
    """Each true pair, on the diagonal, should lead every other in its row and in its column by the margin."""
    own = scores.diagonal()[:, None]
    return (((scores - own + MARGIN).relu() + (scores.T - own + MARGIN).relu()) * ~same_image).sum(1)


def best_alignment(products: np.ndarray, beta: float) -> list[int]:
    """Give each word a region, for the highest sum of (words, regions) products and `beta` for equal neighbours."""
    totals, before = products[0], []
    for row in products[1:]:
        through = totals[:, None] + beta * np.eye(len(row))
        before.append(through.argmax(0))
        totals = through.max(0) + row
    path = [int(totals.argmax())]
    for choices in reversed(before):
        path.append(int(choices[path[-1]]))
    return path[::-1]


class AlignerModel(nn.Module):
    def __init__(self, tokens: int, region_width: int, width: int, dropout: float, recurrent: bool) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(tokens, width), nn.Dropout(dropout)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.ways = nn.ModuleList(
            nn.RNN(width, width, nonlinearity="relu", batch_first=True) for _ in range(2 * recurrent)
        )
        self.region, self.word = Linear(region_width, width), Linear(width, width)

    def vectors(self, batch: Any) -> tuple[Tensor, Tensor]:
        states = self.dropout(self.embedding(batch["words"]))
        if self.ways:
            states = self.dropout(
                torch.add(*in_both_directions(self.ways[0], self.ways[1], states, batch["words"] != PAD))
            )
        regions = self.region(self.dropout(batch["regions"])) * self.word.out_features**-0.5
        return regions.float(), self.word(states).relu().float()

    def forward(self, batch: Any) -> Tensor:
        """Each window's pairs are ranked against each other."""
        regions, words = self.vectors(batch)
        parts = (x.split(batch["sizes"].tolist()) for x in (regions, words, batch["words"] != PAD, batch["targets"]))
        return torch.cat([ranking_losses(pair_scores(*x[:3]), x[3][:, None] == x[3]) for x in zip(*parts, strict=True)])


class CaptionPairs(ImageRows):
    caption_is = "pair"


class AlignerScoring(Scoring):
    task: Aligner

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"image_rank": 1, "caption_rank": 1}

    def variants(self) -> dict[str, Task]:
        return {"wrong_image": self.task.changed(wrong_image=True)}


class AlignerPredicting(ImagePredicting):
    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        if not has_pairs:
            raise TlkitError("Give each image with a sentence: --text IMAGE --pair SENTENCE, or in Python as a pair.")

    def caveats(self, prediction: Any) -> list[str]:
        return [f"were ranked among under {FEW_IMAGES} images, so their ranks say little."] * (
            prediction.get("images", FEW_IMAGES) < FEW_IMAGES
        )

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [{name: prediction[name] for name in ("score", "image_rank", "caption_rank")}]


class AlignerReport(Report):
    pipeline = "zero-shot-image-classification"

    def show_error(self, row: dict[str, Any]) -> dict[str, Any]:
        return {"predicted": f"the image has rank {row['image_rank']}, and its best sentence {row['caption_rank']}"}

    def example_input(self, record: Record) -> str:
        return '("photo.jpg", "A dog runs on the grass.")'


class Aligner(ImageTask):
    """Retrieval of images by sentences and of sentences by images, and each word's region."""

    class Options(ImageOptions, ScratchOptions):
        width: int = Field(256, ge=2, description="Numbers in the vector of a word or a region.")
        ranked_together: int = Field(
            100, ge=2, description="Pairs in a window, each of which is ranked against the others."
        )
        recurrent: bool = Field(
            True, description="Read the words with a bidirectional RNN. Without, each stands alone."
        )
        beta: float = Field(0.3, ge=0, description="What neighbouring words gain by sharing a region.")
        batch_size: int = Field(1, ge=1, description="Windows in one optimizer step.")

    class PredictOptions(ImageFolder):
        beta: float | None = Field(None, ge=0, description="What neighbouring words gain by sharing a region.")

    name = "aligner"
    label_kind = LabelKind(CaptionPairs, (), ("pair_column",), is_implicit=True, needs_table=True)
    best_by = "mean_recall"
    width: int
    ranked_together: int
    beta: float
    recurrent: bool
    wrong_image = False
    scoring = AlignerScoring()
    predicting = AlignerPredicting()
    report = AlignerReport()

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        names = [example.text for example in self.examples]
        self.image_numbers = np.unique(names, return_inverse=True)[1]

    def build(self) -> AlignerModel:
        return AlignerModel(len(self.tokens.tokenizer), self.region_width, self.width, self.dropout, self.recurrent)

    def gather(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Join the rows of up to `GALLERY` images."""
        rows, images = list[Example](), set[str]()
        for example in examples:
            if example.text not in images and len(images) == GALLERY:
                yield Example(parts=tuple(rows))
                rows, images = [], set()
            rows.append(example)
            images.add(example.text)
        if rows:
            yield Example(parts=tuple(rows))

    def _window(self, rows: Sequence[Example], targets: np.ndarray | None = None) -> Window:
        """Its `slots` are the regions of each row's image. In prediction, it has an output for each word and region."""
        sentences = [x if len(x) else np.array([END]) for x in self.tokens.texts([row.pair or "" for row in rows])]
        ids, regions = np.concatenate(sentences), np.stack(self.regions(rows))
        outputs = len(ids) + len(BOXES) if targets is None else len(rows)
        return Window(ids, np.arange(outputs), targets, slots=regions, segments=np.array(list(map(len, sentences))))

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Training windows only hold places, which `draw` fills with other pairs in each epoch."""
        place = Window(np.array([END]), np.array([0]), np.array([0]))
        if training:
            return [[place] * -(-len(x.parts) // self.ranked_together) for x in examples]
        return [[self._window([row]) for row in gallery.parts] for gallery in examples]

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        seed, epoch, index = key
        order = np.random.default_rng([seed, epoch]).permutation(len(self.examples))
        chosen = order.take(
            np.arange(min(self.ranked_together, len(order))) + index * self.ranked_together, mode="wrap"
        )
        return self._window([self.examples[at] for at in chosen], self.image_numbers[chosen])

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        sentences = [ids for x in windows for ids in np.split(x.ids, np.cumsum(np.asarray(x.segments))[:-1])]
        arrays = {"words": padded(sentences), "regions": np.concatenate([np.asarray(x.slots) for x in windows])}
        if windows[0].targets is not None:
            arrays["targets"] = np.concatenate([np.asarray(x.targets) for x in windows])
            arrays["sizes"] = np.array([len(x.positions) for x in windows])
        return arrays

    def run(self, network: Any, batch: Any) -> Tensor:
        regions, words = network.module.vectors(batch)
        return torch.cat([x for at, length in enumerate(batch.lengths) for x in (regions[at], words[at, :length])])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> list[dict[str, Any]]:
        _, firsts, images = np.unique([row.text for row in example.parts], return_index=True, return_inverse=True)
        regions = np.roll([outputs[at][: len(BOXES)] for at in firsts], int(self.wrong_image), 0)
        sentences = [rows[len(BOXES) :] for rows in outputs]
        scores = np.stack([(regions @ words.T).max(1).sum(1) for words in sentences], 1)  # (images, sentences)
        true = images == np.arange(len(firsts))[:, None]
        best = np.where(true, scores, -np.inf).max(1, keepdims=True)
        caption_ranks = 1 + ((scores >= best) & ~true).sum(1)  # A tie counts against the model.
        return [
            {
                "text": row.text,
                "pair": row.pair,
                "score": float(scores[image, at]),
                "images": len(firsts),
                "image_rank": int((scores[:, at] >= scores[image, at]).sum()),
                "caption_rank": int(caption_ranks[image]),
                "alignment": self._phrases(row.pair or "", sentences[at] @ regions[image].T),
            }
            for at, (row, image) in enumerate(zip(example.parts, images, strict=True))
        ]

    def _phrases(self, sentence: str, products: np.ndarray) -> list[dict[str, Any]]:
        """Return each run of words that share a region."""
        places, path = self.tokens.encodings([sentence])[0].offsets, best_alignment(products, self.beta)
        starts = [at for at in range(len(places)) if not at or path[at] != path[at - 1]]
        return [
            {
                "phrase": sentence[places[first][0] : places[after - 1][1]],
                "box": BOXES[path[first]],
                "score": float(products[first:after, path[first]].sum()),
            }
            for first, after in pairwise([*starts, len(places)])
        ]

    @classmethod
    def example_scores(cls, row: dict[str, Any]) -> dict[str, float]:
        recalls = {f"{x}_recall_{k}": float(row[f"{x}_rank"] <= k) for x in ("image", "caption") for k in (1, 5, 10)}
        return {"mean_recall": sum(recalls.values()) / len(recalls), **recalls}
