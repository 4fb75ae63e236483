"""Distil a few-shot MiniLM into a static student on CLINC150, and time both as they predict."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import cyclopts

import tlkit
from benchmarks.samples import class_sets, of_each_class
from tlkit.engine.model_choice import MINILM


def texts_a_second(run: Any, texts: list[str]) -> float:
    model, speeds = tlkit.load(run, quiet=True), []
    model.predict(texts[:300])
    for _ in range(3):
        started = time.perf_counter()
        model.predict(texts)
        speeds.append(len(texts) / (time.perf_counter() - started))
    return median(speeds)


def main(data: Path, out: Path, *, shots: int = 10) -> None:
    """DATA holds clinc150/. Both runs are written below OUT. The other training rows lose their labels."""
    rows = class_sets(data, "CLINC150")["train"]
    labelled = of_each_class(rows, shots, 0)
    known = {row["text"] for row in labelled}
    pool = [{"text": row["text"]} for row in rows if row["text"] not in known]
    flags: dict[str, Any] = {"train": labelled, "dev": data / "clinc150/dev.csv", "test": data / "clinc150/test.csv"}
    teacher = tlkit.finetune("classify", model=MINILM, **flags, out=out / "teacher")
    student = tlkit.finetune("classify", static=True, teacher=teacher, unlabelled=pool, **flags, out=out / "student")
    for name, run in (("teacher", teacher), ("student", student)):
        speed = texts_a_second(run, [row["text"] for row in pool])
        print(f"{name}: test macro F1 {100 * run.metrics['test']['macro_f1']:.1f}, {speed:,.0f} texts a second")


if __name__ == "__main__":
    cyclopts.run(main)
