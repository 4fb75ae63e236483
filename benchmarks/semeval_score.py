"""SemEval-2010 Task 8's official macro F1, for a run of `relations` or of `classify` on the marked text."""

import json
from pathlib import Path
from statistics import fmean

import cyclopts


def answer(row: dict) -> str:
    if "relations" not in row:
        return row["label"]
    return next((f"{x['label']}(e{x['head'] + 1},e{x['tail'] + 1})" for x in row["relations"]), "Other")


def main(key: Path, *runs: Path) -> None:
    """KEY is TEST_FILE_FULL.TXT. A relation in the wrong direction is wrong, and Other has no score of its own."""
    gold = key.read_text(encoding="utf-8").splitlines()[1::4]
    for run in runs:
        found = [answer(json.loads(x)) for x in (run / "predictions/test.jsonl").read_text("utf-8").splitlines()]
        right, scores = [x for x, y in zip(found, gold, strict=True) if x == y], []
        for kind in {label.partition("(")[0] for label in gold} - {"Other"}:
            hits, given, wanted = (sum(x.startswith(f"{kind}(") for x in own) for own in (right, found, gold))
            scores.append(2 * hits / (given + wanted))
        print(run.name, f"{100 * fmean(scores):.2f}")


if __name__ == "__main__":
    cyclopts.run(main)
