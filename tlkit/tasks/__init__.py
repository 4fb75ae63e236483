"""The built-in tasks, and the parts from which to make one's own."""

from tlkit.config.fields import Files, Folder, Settings
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tables.rows import Rows
from tlkit.data.text.windows import Window
from tlkit.metrics.tallies import Tally
from tlkit.tasks.base.from_scratch import FromScratch, ScratchOptions
from tlkit.tasks.base.sequence import SequenceTask
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.base.text_outputs import TextOutputs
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
    "Files",
    "Folder",
    "FromScratch",
    "LabelKind",
    "MultiLabel",
    "Ner",
    "Qa",
    "Reader",
    "Regress",
    "Rows",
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
    "TrainingData",
    "Window",
    "WordTask",
    "kinds",
]
