"""Write the data of the lab's recipes, from Multi30k, CSAbstruct and Flickr8k."""

import csv
import gzip
import shutil
from pathlib import Path

import cyclopts
import numpy as np

FILES = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
SHORT, FEW = 10, 500  # words of an English sentence; pairs of the child


def _table(path: Path, rows: list, header: tuple[str, ...] = ("source", "target")) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def _translations(data: Path, out: Path) -> None:
    for split, name in FILES.items():
        texts = {
            x: gzip.decompress((data / f"{name}.{x}.gz").read_bytes()).decode().split("\n")[:-1]
            for x in ("en", "de", "fr")
        }
        rows = [dict(zip(texts, row, strict=True)) for row in zip(*texts.values(), strict=True)]
        short = [row for row in rows if len(row["en"].split()) <= SHORT]
        _table(out / "de-en" / f"{split}.csv", [(row["de"], row["en"]) for row in rows])
        _table(out / "short" / f"{split}.csv", [(row["de"], row["en"]) for row in short])
        pairs = [(row["fr"], row["en"], "en") for row in (short[:FEW] if split == "train" else short)]
        _table(out / "little" / f"{split}.csv", [pair[:2] for pair in pairs])
        if split == "train":
            rest = short[FEW:]
            # No sentence is in both halves, so together they hold no translation.
            for language, half in (("fr", rest[::2]), ("en", rest[1::2])):
                (out / f"little/{language}.txt").write_text(
                    "".join(f"{row[language]}\n" for row in half), encoding="utf-8"
                )
            others = [(row["de"], row["en"], "") for row in rest[::2]] + [
                (row["en"], row["de"], "de") for row in rest[1::2]
            ]
            _table(
                out / "little/languages.csv",
                [(*pair[:2], "") for pair in pairs] * 8 + others,
                ("source", "target", "language"),
            )


def _copies(out: Path) -> None:
    random = np.random.default_rng(0)
    for split, count, shortest, longest in (("train", 20_000, 1, 10), ("dev", 200, 6, 10), ("test", 300, 11, 20)):
        texts = [
            " ".join(map(str, random.integers(10, size=random.integers(shortest, longest + 1)))) for _ in range(count)
        ]
        _table(out / f"{split}.csv", [(text, text) for text in texts])


def _split(items: list, held: int) -> dict[str, list]:
    items = [items[at] for at in np.random.default_rng(0).permutation(len(items))]
    return {"train": items[2 * held :], "dev": items[:held], "test": items[held : 2 * held]}


def main(data: Path, out: Path = Path("lab-data")) -> None:
    """DATA holds multi30k/, flickr8k/ and unlabelled/cs-abstracts.txt."""
    _translations(data / "multi30k", out)
    _copies(out / "copy")
    abstracts = (data / "unlabelled/cs-abstracts.txt").read_text(encoding="utf-8").strip().split("\n\n")
    for split, texts in _split(list(dict.fromkeys(abstracts)), 150).items():
        _table(out / f"abstracts/{split}.csv", [(" ".join(text.split()),) for text in texts], ("text",))
    with (data / "flickr8k/captions.txt").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    for split, images in _split(sorted({row[0] for row in rows}), 100).items():
        _table(out / f"flickr/{split}.csv", [row for row in rows if row[0] in set(images)], tuple(header))
    shutil.copytree(data / "flickr8k/images", out / "images", dirs_exist_ok=True)


if __name__ == "__main__":
    cyclopts.run(main)
