"""Set `spans` beside flat taggers of the same size on LitBank, with every entity counted, the inner ones too."""

import shutil
from pathlib import Path
from statistics import fmean

import cyclopts

import tlkit
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

Entity = tuple[int, int, str]


def divide(litbank: Path, out: Path) -> None:
    """Copy the documents, in the order of their names, to train/ but for each ninth to dev/ and each tenth to test/."""
    for number, text in enumerate(sorted(litbank.glob("*.txt"))):
        folder = out / {8: "dev", 9: "test"}.get(number % 10, "train")
        folder.mkdir(parents=True, exist_ok=True)
        for path in (text, text.with_suffix(".ann")):
            shutil.copy(path, folder)


def documents(folder: Path) -> dict[str, set[Entity]]:
    return {x.text: set(map(tuple, x.label)) for x in Reader(kinds.SPANS).read(folder, labels=True)}


def flat(entities: set[Entity], *, outer: bool) -> list[Entity]:
    """Keep the longest or the shortest of those that overlap or touch."""
    kept: list[Entity] = []
    for one in sorted(entities, key=lambda x: (x[1] - x[0], x), reverse=outer):
        if all(one[0] > other[1] or other[0] > one[1] for other in kept):
            kept.append(one)
    return kept


def scores(run: tlkit.Run, gold: dict[str, set[Entity]]) -> tuple[float, float]:
    """Return the F1 on all entities, and the recall of those that lie inside another."""
    predictions = tlkit.load(run, quiet=True).predict(list(gold))
    found = {(x["text"], y["start"], y["end"], y["label"]) for x in predictions for y in x["entities"]}
    right = {(text, *one) for text, entities in gold.items() for one in entities}
    inner = {(text, *one) for text, entities in gold.items() for one in entities - set(flat(entities, outer=True))}
    return 2 * len(found & right) / (len(found) + len(right)), len(found & inner) / len(inner)


def main(
    litbank: Path,
    out: Path,
    *,
    model: str = "google/bert_uncased_L-2_H-128_A-2",
    seeds: int = 3,
    split: str = "test",
    systems: tuple[str, ...] = ("spans", "outer", "inner"),
) -> None:
    """LITBANK holds the BRAT files. OUT gets the splits, in data/, and the runs."""
    divide(litbank, out / "data")
    parts = {name: documents(out / "data" / name) for name in ("train", "dev", split)}
    for system in systems:
        data: dict = {name: out / "data" / name for name in ("train", "dev")}
        if system != "spans":
            data = {
                x: [{"text": t, "spans": flat(y, outer=system == "outer")} for t, y in parts[x].items()] for x in data
            }
        flags = {"model": model, **data, "quiet": True, "overwrite": True}
        task = "spans" if system == "spans" else "ner"
        runs = (tlkit.finetune(task, **flags, seed=seed, out=out / f"{system}-{seed}") for seed in range(1, seeds + 1))
        f1, inner = zip(*(scores(run, parts[split]) for run in runs), strict=True)
        each = ", ".join(f"{x:.4f}" for x in f1)
        print(f"{system}: {split} F1 {fmean(f1):.4f} ({each}), recall of inner entities {fmean(inner):.4f}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
