"""The built-in tasks, and the parts from which to make one's own."""

from typing import TYPE_CHECKING, Any

from tlkit.config.fields import Files, Folder, Settings
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tables.rows import Rows
from tlkit.data.text.windows import Window
from tlkit.engine.objectives import Contrastive, Objective, WholeStep
from tlkit.metrics.tallies import Tally
from tlkit.reports.record import Record
from tlkit.tasks.base.from_scratch import FromScratch, FromScratchTraining, ScratchOptions
from tlkit.tasks.base.sequence import SequenceTask
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.base.text_outputs import TextOutputs, TextOutputsPredicting, TextOutputsReport, TextOutputsScoring
from tlkit.tasks.base.word_task import WordTask
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify.task import Classify
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.parts.baselines import Baselines
from tlkit.tasks.parts.calibration import Calibration
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report
from tlkit.tasks.parts.scoring import Scoring
from tlkit.tasks.parts.training import Training
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.spans.task import Spans
from tlkit.tasks.tag import Tag

if TYPE_CHECKING:
    from tlkit.models.heads.head import Head


def __getattr__(name: str) -> Any:
    """`Head` is a PyTorch module, so it is imported when it is asked for."""
    if name != "Head":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tlkit.models.heads.head import Head

    return Head


__all__ = [
    "Baselines",
    "Calibration",
    "Choice",
    "Classify",
    "Contrastive",
    "Example",
    "Files",
    "Folder",
    "FromScratch",
    "FromScratchTraining",
    "Head",
    "LabelKind",
    "LabelSpace",
    "MultiLabel",
    "Ner",
    "Objective",
    "Predicting",
    "Qa",
    "Reader",
    "Record",
    "Regress",
    "Report",
    "Rows",
    "Scoring",
    "ScratchOptions",
    "Seq2Seq",
    "SequenceTask",
    "Settings",
    "Spans",
    "Split",
    "Tag",
    "Tally",
    "Task",
    "TextOutputs",
    "TextOutputsPredicting",
    "TextOutputsReport",
    "TextOutputsScoring",
    "Training",
    "TrainingData",
    "WholeStep",
    "Window",
    "WordTask",
    "kinds",
]
