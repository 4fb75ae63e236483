"""The built-in tasks, and the parts from which to make one's own."""

from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables import kinds
from tlkit.data.tables.rows import Rows
from tlkit.data.text.windows import Window
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify import Classify
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.sequence import SequenceTask
from tlkit.tasks.tag import Tag
from tlkit.tasks.task import Task, TrainingData
from tlkit.tasks.word_task import WordTask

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
    "Split",
    "Tag",
    "Task",
    "TrainingData",
    "Window",
    "WordTask",
    "kinds",
]
