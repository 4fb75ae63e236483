"""The built-in tasks, and the parts from which to make one's own."""

from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables import kinds
from tlkit.data.tables.rows import Rows
from tlkit.data.text.windows import Window
from tlkit.tasks.base.sequence import SequenceTask
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.base.word_task import WordTask
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify import Classify
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.spans.task import Spans
from tlkit.tasks.tag import Tag

__all__ = [
    "Choice",
    "Classify",
    "Example",
    "LabelKind",
    "MultiLabel",
    "Ner",
    "Qa",
    "Regress",
    "Rows",
    "Seq2Seq",
    "SequenceTask",
    "Spans",
    "Split",
    "Tag",
    "Task",
    "TrainingData",
    "Window",
    "WordTask",
    "kinds",
]
