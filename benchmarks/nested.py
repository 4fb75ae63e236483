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


def scores(run: Path, gold: dict[str, set[Entity]]) -> tuple[float, float]:
    """Return the F1 on all entities, and the recall of those that lie inside another."""
    predictions = tlkit.load(run, quiet=True).predict(list(gold))
    found = {(x["text"], y["start"], y["end"], y["label"]) for x in predictions for y in x["entities"]}
    right = {(text, *one) for text, entities in gold.items() for one in entities}
    inner = {(text, *one) for text, entities in gold.items() for one in entities - set(flat(entities, outer=True))}
    return 2 * len(found & right) / (len(found) + len(right)), len(found & inner) / len(inner)


def main(litbank: Path, out: Path, *, model: str = "google/bert_uncased_L-2_H-128_A-2", seeds: int = 3) -> None:
    """LITBANK holds the BRAT files. OUT gets the splits, in data/, and the runs, of which spans/ has the card."""
    divide(litbank, out / "data")
    parts = {name: documents(out / "data" / name) for name in ("train", "dev", "test")}
    for system in ("spans", "outer", "inner"):
        flags = {"model": model, "seeds": seeds, "quiet": True, "out": out / system}
        if system == "spans":
            tlkit.run("spans/litbank", data=out / "data", **flags)
        else:
            for name in ("train", "dev"):
                flags[name] = [{"text": x, "spans": flat(y, outer=system == "outer")} for x, y in parts[name].items()]
            tlkit.finetune("ner", **flags)
        f1, inner = zip(*(scores(run, parts["test"]) for run in sorted(out.glob(f"{system}/seed-*"))), strict=True)
        each = ", ".join(f"{x:.4f}" for x in f1)
        print(f"{system}: test F1 {fmean(f1):.4f} ({each}), recall of inner entities {fmean(inner):.4f}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
