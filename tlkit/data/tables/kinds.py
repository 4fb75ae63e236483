"""The kinds of label that the built-in tasks read. Column names are spelled as `plain_name` gives them."""

from dataclasses import replace

from tlkit.data.columns import CLASS_COLUMNS, LABEL_COLUMNS
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.choices import ChoiceRows
from tlkit.data.tables.label_rows import ClassListRows, ClassRows, NumberRows, TargetRows
from tlkit.data.tables.linked_rows import LinkedRows
from tlkit.data.tables.questions import QuestionRows
from tlkit.data.tables.rows import Rows
from tlkit.data.tables.word_rows import EntityRows, WordLabelRows

_OF_CLASSES = ("pair_column", "label_map", "label_separator", "positive_label")

UNLABELLED = LabelKind(Rows, (), ("unit", "sentence_column"), has_labels=False)
CLASS = LabelKind(ClassRows, CLASS_COLUMNS, (*_OF_CLASSES, "unit"), named=True)
CLASSES = LabelKind(ClassListRows, LABEL_COLUMNS["classes"], _OF_CLASSES[:3], named=True, several=True)
NUMBER = LabelKind(NumberRows, LABEL_COLUMNS["number"], ("pair_column", "decimal"), numeric=True)
WORD_LABELS = LabelKind(
    WordLabelRows, LABEL_COLUMNS["word_labels"], ("label_map", "sentence_column"), named=True, by_word=True
)
ENTITIES = LabelKind(
    EntityRows,
    LABEL_COLUMNS["entities"],
    ("label_map", "offsets", "span_end", "sentence_column"),
    named=True,
    by_word=True,
    entities=True,
)
SPANS = replace(ENTITIES, by_word=False)
RELATIONS = replace(SPANS, rows=LinkedRows, entities=False, relations=True)
ANSWERS = LabelKind(QuestionRows, LABEL_COLUMNS["answers"], ("pair_column",), needs_table=True)
CHOICE = LabelKind(ChoiceRows, LABEL_COLUMNS["position"], ("pair_column",), needs_table=True)
TARGET = LabelKind(TargetRows, LABEL_COLUMNS["target"], is_text=True)
