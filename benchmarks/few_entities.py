"""F1 of taggers from a few sentences, with and without unlabelled text, and from a list of names alone.

Each draw takes its sentences from a set's training file, and the pool from the rest of it.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, Literal

import cyclopts

import tlkit
from tlkit.data.tagging.tags import spans
from tlkit.engine.model_choice import MINILM
from tlkit.tasks import Reader, kinds

# Settings were chosen on draws from 10 on. MIT Restaurant has no dev set, so the end of its training file was that.
SETS = {
    "conll2003": ("train.txt", "valid.txt"),
    "mit-restaurant": ("train.txt", "test.txt"),
    "bc5cdr": ("train.tsv", "devel.tsv"),
}
POOL, SCORED = 2000, 1000

Way = Literal["plain", "few-shot", "unlabelled", "names"]


def sentences(path: Path) -> list[dict[str, Any]]:
    return [{"tokens": x.words, "ner_tags": x.label} for x in Reader(kinds.ENTITIES).read(path, labels=True)]


def half_of_the_names(rows: list[dict[str, Any]], draw: int) -> dict[str, list[str]]:
    entities = {(x.type, " ".join(row["tokens"][x.start : x.end])) for row in rows for x in spans(row["ner_tags"])}
    names = defaultdict(list)
    for kind, name in Random(draw).sample(sorted(entities), len(entities) // 2):
        names[kind].append(name)
    return dict(names)


def trained(data: Path, name: str, way: Way, draw: int, size: int, **flags: Any) -> dict[str, Any]:
    rows, test = (sentences(data / name / file) for file in SETS[name])
    if draw >= 10 and name == "mit-restaurant":
        rows, test = rows[:-SCORED], rows[-SCORED:]
    drawn = Random(draw).sample(rows, len(rows))
    given: dict[str, Any] = {"names": half_of_the_names(rows, draw)} if way == "names" else {"train": drawn[:size]}
    pool = [{"tokens": row["tokens"]} for row in (rows if way == "names" else drawn[size : size + POOL])]
    given |= {"unlabelled": pool} if way in ("unlabelled", "names") else {"few_shot": False} if way == "plain" else {}
    test = test if way == "names" else Random(0).sample(test, SCORED)
    with tempfile.TemporaryDirectory() as out:
        return tlkit.finetune(
            flags.pop("task", "ner"), dev="none", test=test, out=out, quiet=True, **given | flags
        ).metrics


def main(
    data: Path,
    *ways: Way,
    model: str = MINILM,
    task: str = "ner",
    sets: tuple[str, ...] = tuple(SETS),
    draws: tuple[int, ...] = (0, 1, 2),
    size: int = 50,
) -> None:
    """DATA holds a folder for each set."""
    for way in ways:
        for name in sets:
            runs = [trained(data, name, way, draw, size, model=model, task=task) for draw in draws]
            scores = [100 * run["test"]["f1"] for run in runs]
            matching = [
                f"matching {100 * x['baselines']['test']['matching']['f1']:.1f}" for x in runs if "baselines" in x
            ]
            print(way, name, f"{fmean(scores):.1f}", *(f"({x:.1f})" for x in scores), *matching, flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
