"""The files that the GLUE leaderboard takes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.examples import Split
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import Splits
from tlkit.errors import TlkitError, quoted
from tlkit.tasks.glue import GLUE, task_source

IN_WORDS = {"mnli", "qnli", "rte"}  # the other tasks' classes are written as their numbers
HEADER = "index\tprediction\n"
AX_PLACES = ("diagnostic/diagnostic.tsv", "AX/AX.tsv", "AX.tsv", "diagnostic.tsv")


@dataclass(frozen=True)
class Entry:
    task: str  # whose model predicts it
    rows: int
    split: str = "test"


ENTRIES = {
    "CoLA.tsv": Entry("cola", 1063),
    "SST-2.tsv": Entry("sst2", 1821),
    "MRPC.tsv": Entry("mrpc", 1725),
    "STS-B.tsv": Entry("stsb", 1379),
    "QQP.tsv": Entry("qqp", 390_965),
    "MNLI-m.tsv": Entry("mnli", 9796),
    "MNLI-mm.tsv": Entry("mnli", 9847, "test_mismatched"),
    "QNLI.tsv": Entry("qnli", 5463),
    "RTE.tsv": Entry("rte", 3000),
    "WNLI.tsv": Entry("wnli", 146),
    "AX.tsv": Entry("mnli", 1104, "ax"),
}


def read_test(data: Any, entry: Entry) -> Split | None:
    """Read a task's test set, or return None if the data lacks it."""
    if entry.split != "ax":
        source = Splits(task_source(data, entry.task), subset=entry.task).get(entry.split)
    elif not is_path(data):
        source = data.get("ax")
    elif not Path(data).is_dir():
        source = Splits(data, subset="ax").get("test")
    elif not (source := next((Path(data, name) for name in AX_PLACES if Path(data, name).is_file()), None)):
        source = Splits(Path(data, "ax")).get("test") if Path(data, "ax").is_dir() else None
    reader = Reader(GLUE[entry.task].task.label_kind)
    return None if source is None else reader.read(source, labels=False, name=f"{entry.task} {entry.split}")


def check_test(split: Split, entry: Entry) -> None:
    """The leaderboard matches rows by their number alone, so a lost or a moved one would spoil the score unseen."""
    count = 0
    for count, example in enumerate(split, 1):
        index = next((example.source[name] for name in ("index", "idx", "id") if name in example.source), count - 1)
        if str(index) != str(count - 1):
            raise TlkitError(f"{example.where} has the index {quoted(index)}, not {count - 1}. Get the official file.")
    if count != entry.rows:
        raise TlkitError(f"{split.name} has {count:,} rows, and the official set has {entry.rows:,}. Get that file.")


def spelled(task: str, prediction: dict[str, Any]) -> str:
    if not GLUE[task].labels:
        return f"{min(max(0.0, prediction['score']), 5):.3f}"
    return prediction["label"] if task in IN_WORDS else str(GLUE[task].labels.index(prediction["label"]))
