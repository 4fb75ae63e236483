"""Measure how well `confidence` tells CLINC150's out-of-scope queries from its test set, beside the top probability."""

import re
import tempfile
from pathlib import Path

import cyclopts

import tlkit
from benchmarks.samples import class_sets, of_each_class

SHOTS = 10


def main(data: Path, *, draws: int = 3, keep: Path | None = None) -> None:
    """Train with no flags on each draw. With `keep`, the runs stay in that folder."""
    sets, outside = class_sets(data, "CLINC150"), data / "clinc150/out-of-scope.txt"
    with tempfile.TemporaryDirectory() as scratch:
        for draw in range(draws):
            train, out = of_each_class(sets["train"], SHOTS, draw), Path(keep or scratch, f"draw-{draw}")
            run = tlkit.finetune("classify", train=train, out=out, quiet=True)
            for by in ("confidence", "score"):
                found = tlkit.evaluate(model=run, data=sets["test"], out_of_scope=outside, abstain_by=by, quiet=True)
                figures = f"AUROC {found['out_of_scope_auroc']:.3f}, recall {found['out_of_scope_recall']:.3f}"
                print(f"draw {draw}, by {by}: {figures} at coverage {found['coverage']:.3f}", flush=True)
            (least,) = re.findall(r"95% answered</th><td[^>]*>([\d.]+)", (out / "report.html").read_text("utf-8"))
            kept = tlkit.evaluate(model=run, data=sets["test"], min_score=float(least), quiet=True)["coverage"]
            (low, high), dev = run.metrics["dev"]["intervals"]["accuracy"], run.metrics["dev"]["accuracy"]
            print(f"The report's --min-score for 95% is {least}, which answers {kept:.3f} of test.")
            print(f"Accuracy is {dev:.3f} ({low:.3f} to {high:.3f}) on dev, and {found['accuracy']:.3f} on test.")
            print(f"The calibration error on test is {found['ece']:.3f}.", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
