"""An image's regions, as vectors from a frozen vision model.

The paper takes the whole image and 19 detected objects. Here they are the whole image and the cells of a grid.
"""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from pydantic import Field
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from tlkit import TlkitError
from tlkit.tasks import Example, Folder, FromScratch, LabelSpace, Predicting, Rows, Settings, Split

SIZE, GRID = 224, 4
# Each region's left, top, right and bottom, as shares of the image.
BOXES = [[0.0, 0.0, 1.0, 1.0]] + [
    [x / GRID, y / GRID, (x + 1) / GRID, (y + 1) / GRID] for y in range(GRID) for x in range(GRID)
]
AT_A_TIME, MOST_REMEMBERED = 8, 50_000

_remembered: OrderedDict[tuple[str, Path, int], np.ndarray] = OrderedDict()


def opened(path: Path) -> Any:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise TlkitError("Images need one more package: pip install pillow") from None
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise TlkitError(f"Can't read the image {path}: {error}") from error


@lru_cache(maxsize=1)
def _vision_model(name: str) -> tuple[Any, Any]:
    try:
        with torch.random.fork_rng([]):
            model = transformers.AutoModel.from_pretrained(name, use_kernels=False).eval()
        preparation, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name)
        return getattr(model, "vision_model", model), preparation
    except (OSError, ValueError) as error:
        raise TlkitError(f"Can't open the vision model {name}: {str(error).splitlines()[0]}") from error


@torch.no_grad()
def _extract(name: str, paths: Sequence[Path]) -> np.ndarray:
    model, preparation = _vision_model(name)
    pixels = np.stack([np.asarray(opened(path).resize((SIZE, SIZE))) for path in paths]) / 255
    pixels = (pixels - preparation["image_mean"]) / preparation["image_std"]
    with torch.autocast("cpu", enabled=False):
        states = model(pixel_values=torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).last_hidden_state
    if states.ndim == 3:  # A vision Transformer gives a row for each patch, after a few others.
        side = math.isqrt(states.shape[1])
        states = states[:, -(side**2) :].mT.unflatten(2, (side, side))
    cells = torch.nn.functional.adaptive_avg_pool2d(states, GRID).flatten(2).mT
    regions = torch.cat([cells.mean(1, keepdim=True), cells], 1)
    return torch.nn.functional.layer_norm(regions, regions.shape[-1:]).numpy()


def regions_of(name: str, paths: Sequence[Path]) -> list[np.ndarray]:
    """Return (regions, width) for each image. The process remembers them for later epochs and runs."""
    keys = [(name, path, path.stat().st_mtime_ns) for path in paths]
    found = {key: _remembered[key] for key in keys if key in _remembered}
    new = [key for key in dict.fromkeys(keys) if key not in found]
    for part in (new[at : at + AT_A_TIME] for at in range(0, len(new), AT_A_TIME)):
        found |= zip(part, _extract(name, [path for _, path, _ in part]), strict=True)
    _remembered.update(found)
    while len(_remembered) > MOST_REMEMBERED:
        _remembered.popitem(last=False)
    return [found[key] for key in keys]


class ImageRows(Rows):
    """Rows with the columns `image` and `caption`. Those of one image stay in one split."""

    caption_is = "label"

    def __init__(self, table: Any, kind: Any, columns: Any, labels: bool | None) -> None:
        named = {"text": columns.text or "image"}
        if self.caption_is == "pair" or (labels is not False and "caption" in table.columns):
            named[self.caption_is] = getattr(columns, self.caption_is) or "caption"
        super().__init__(table, kind, replace(columns, **named), labels)

    def fields(self, row: dict[str, Any], where: str) -> dict[str, Any]:
        fields = super().fields(row, where)
        return fields | {"groups": (f"image {fields['text']}",)}

    def parse_label(self, cell: Any, where: str) -> str | None:
        return None if cell is None else str(cell).strip() or None


class ImageFolder(Settings):
    images: Folder = Field(
        None, description="The folder that the names of the images are in. Default: the current one."
    )


class ImageOptions(ImageFolder):
    vision_model: str = Field("facebook/dinov2-small", description="A ViT, DINOv2 or ResNet, by Hub name or folder.")


class ImageLabels(LabelSpace):
    task: ImageTask

    def align(self, gold: Split) -> Split:
        self.task.predicting.check_inputs(gold)
        return gold


class ImagePredicting(Predicting):
    task: ImageTask

    def check_inputs(self, examples: Iterable[Example]) -> None:
        for example in examples:
            self.task.path(example)


class ImageTask(FromScratch):
    """An example's text is the name of an image file. The vocabulary is of whole words in lower case."""

    images: Path | None
    vision_model: str
    region_width: int
    label_space = ImageLabels()
    predicting = ImagePredicting()

    @classmethod
    def texts(cls, train: Split) -> Iterable[str]:
        return (example.pair if example.pair is not None else example.label for example in train)

    @classmethod
    def vocabulary(cls, train: Split, size: int) -> Tokenizer:
        tokenizer, special = Tokenizer(models.WordLevel(unk_token="<unk>")), [*cls.special_tokens(train), "<unk>"]
        tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.Whitespace()
        trainer = trainers.WordLevelTrainer(
            vocab_size=size, min_frequency=2, special_tokens=special, show_progress=False
        )
        tokenizer.train_from_iterator(cls.texts(train), trainer)
        return tokenizer

    def path(self, example: Example) -> Path:
        if not (path := Path(self.images or "", example.text.strip())).is_file():
            raise TlkitError(f"{example.where}: there is no image {path}. Name the images' folder with --images.")
        return path

    def regions(self, examples: Iterable[Example]) -> list[np.ndarray]:
        return regions_of(self.vision_model, list(map(self.path, examples)))

    def initialize(self, data: Any) -> None:
        super().initialize(data)
        self.examples = [example.without_source() for example in data.train]
        self.region_width = self.regions(self.examples)[0].shape[1]

    def state(self) -> dict[str, Any]:
        return super().state() | {"region_width": self.region_width}

    def restore(self, record: dict[str, Any]) -> None:
        super().restore(record)
        self.region_width = record["region_width"]
