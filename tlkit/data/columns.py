"""Finding the columns that a task needs."""

import math
import re
from dataclasses import dataclass, field, replace

from tlkit.data.accounting import only_candidate
from tlkit.data.examples import Table
from tlkit.data.label_kind import LabelKind
from tlkit.data.tables.cells import listed, plain
from tlkit.errors import TlkitError, listing, quoted, suggestion

# Usual names, as `plain_name` spells them. Where a table has several, the first of a list wins, and a tie
# among the others is for the user to break.
TEXTS = ["text", "sentence", "review", "tweet", "message", "content", "comment", "body", "abstract", "question"]
LESS_USUAL_TEXTS = ["reviewtext", "commenttext", "texts", "description", "data"]
WORDS = ["tokens", "words", "tokenizedtext"]
GLINER = ("tokenizedtext", "ner")  # the columns of a layout whose spans name their last word
SPERT = {"tokens", "entities", "relations"}  # Its spans end after their last word.
PAIRS = [
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("1string", "2string"),
    ("text", "textpair"),
    ("text", "pair"),
    ("text1", "text2"),
    ("texta", "textb"),
]
CLASS_COLUMNS = (
    "label",
    "labels",
    "goldlabel",
    "class",
    "category",
    "target",
    "sentiment",
    "quality",
    "isduplicate",
    "cats",
)
PRODIGY_SPANS = "spans"
SPANS = [PRODIGY_SPANS, "entities", "annotations", "ents"]
# A header is known by any of these, whatever the task.
LABEL_COLUMNS = {
    "classes": ("labels", "label", "classes", "categories", "category", "tags", "topics", "cats"),
    "number": ("label", "labels", "score", "target", "rating", "similarity"),
    "entities": ("nertags", "tags", "ner", "labels", "label", "tag", *SPANS),
    "word_labels": ("tags", "postags", "upos", "pos", "labels", "label", "tag"),
    "answers": ("answers", "answer", "answertext"),
    "position": ("label", "answer", "answerkey", "correct", "gold"),
    "target": ("target", "tgt", "output", "summary", "highlights", "translation", "answer", "label"),
}
SOURCES = ["source", "src", "input", "document", "article"]
DOCUMENTS = ["docid", "documentid"]
# In a table with a word on each row:
WORD = ["word", "words", "token", "tokens", "form"]
TAG = ["nertag", "tag", "netag", "bio", "biotag", "iob", "iobtag", "entity"]
SENTENCE = [
    f"{noun}{ending}" for noun in ("sentence", "sent") for ending in ("id", "", "idx", "index", "no", "num", "number")
]
TEXT_NAMES = {*TEXTS, *LESS_USUAL_TEXTS, *WORDS, *SOURCES, "context", "sent1", *(x for pair in PAIRS for x in pair)}
_USUAL = {*TEXT_NAMES, "choices", "word", "token", "sentenceid", "sentenceno", *CLASS_COLUMNS}
_USUAL |= {name for names in LABEL_COLUMNS.values() for name in names}
ID = re.compile(r"(?i)(^|[\W_])(id|idx|index|no|number|row)$|^\d*$|^unnamed")
ROWS_TO_COMPARE = 200
TWO_FILES = (
    " For two line-aligned files, name the second with --train-target, --dev-target, --test-target or --targets."
)


@dataclass(frozen=True)
class Columns:
    """The user's choices: names or numbers from 1, and how labels are written."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None
    document: str | None = None
    label_separator: str = ","
    decimal: str | None = None
    choices: tuple[str, ...] = ()
    answer_as: str | None = None
    offsets: str | None = None
    sentence: str | None = None
    span_end: str | None = None
    text_flag: str = "--text-column"  # by which the user names the column of texts
    tag_names: dict[str, str] = field(default_factory=dict)  # for entity tags that are written as numbers
    id: str | None = None  # of a document or a query
    title: str | None = None
    negatives: tuple[str, ...] = ()

    @property
    def chosen(self) -> list[str]:
        names = (self.text, self.pair, self.document, self.sentence, self.id, self.title, *self.negatives)
        names += (*self.choices, *(self.label or "").split(","))
        return [name.strip() for name in names if name]

    @property
    def by_number(self) -> bool:
        return bool(self.chosen) and all(name.isdecimal() for name in self.chosen)

    def known(self, row: list[str]) -> int:
        """Count the usual or chosen column names in a row."""
        names = _USUAL | {plain_name(name) for name in self.chosen if not name.isdecimal()}
        return len(names & {plain_name(cell) for cell in row if len(cell) < 200})

    def is_header(self, row: list[str]) -> bool:
        """A first row is data only where columns are chosen by number and its cells are not usual names."""
        return not self.by_number or self.known(row) >= min(2, len(row))


@dataclass(frozen=True)
class Roles:
    text: str
    pair: str | None = None
    label: str | None = None
    document: str | None = None
    labels: list[str] = field(default_factory=list)  # in place of `label`: a column for each class or layer of entities
    choices: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        used = {"text": self.text, "pair": self.pair, "label": self.label, "document": self.document}
        named = [f"{role} {quoted(name)}" for role, name in used.items() if name]
        several = {"labels": self.labels, "choices": self.choices}
        return ", ".join([*named, *(f"{role} {listing(names)}" for role, names in several.items() if names)])


def plain_name(name: str) -> str:
    """Return a name without its case, spaces and marks. "Sentence #" is not "Sentence"."""
    return re.sub(r"[\W_]+", "", re.sub(r"#\s*$", "no", name.casefold()))


def _label_columns(
    table: Table, kind: LabelKind, columns: Columns, labels: bool | None
) -> tuple[str | None, list[str]]:
    """Return the one column of labels, or else several."""
    if labels is False:
        return None, []
    if not columns.label:
        return table.label or _usual_label(table, kind), []
    joins = (kind.several or kind.entities) and columns.label not in table.columns
    names = [name.strip() for name in columns.label.split(",")] if joins else [columns.label]
    # The file of a split without labels lacks the column even where the user named it for the others.
    if not labels and not any(x.isdecimal() or plain_name(x) in map(plain_name, table.columns) for x in names):
        return None, []
    chosen = [chosen_column(table, name, "--label-column") or "" for name in names]
    return (chosen[0], []) if len(chosen) == 1 else (None, chosen)


def _usual_label(table: Table, kind: LabelKind) -> str | None:
    """Find the column by its name. What `predict` has added is never taken over a column that could be the gold."""
    names = [plain_name(name) for name in kind.columns]
    guess = next((column for column in table.guesses if plain_name(column) in names), None)
    given = replace(table, columns=[column for column in table.columns if column not in table.guesses])
    label = usual_column(given, ["gold", *names] if guess and "gold" in table.columns else names, "--label-column")
    if guess:
        alike = [column for column in like_labels(table, kind, guess) if column in given.columns]
        if label and (label in alike or guess in like_labels(table, kind, label) or kind.entities or not kind.named):
            return label
        return only_candidate([*([label] if label else alike), guess], "column", table.name)
    if label == table.columns[-1] and (label == "tags" or (label == "score" and kind.numeric)):
        # `predict` adds these two by themselves, so that nothing else shows them to be guesses.
        return only_candidate([*like_labels(table, kind, label), label], "column", table.name)
    return label


def like_labels(table: Table, kind: LabelKind, label: str) -> list[str]:
    """List the other columns in which most cells have the classes, the tags or the range of numbers of `label`."""
    others = [column for column in table.columns if column != label and not ID.search(column)]
    if kind.numeric:
        ranges = {column: _range(table, column) for column in (label, *others)}
        if label in table.guesses:  # A poor model's guesses have any range.
            return [column for column in others if ranges[column][0] < ranges[column][1]]
        low, high = ranges[label]
        return [x for x in others if (span := ranges[x])[0] <= (low + high) / 2 <= span[1] <= 2 * high + 1 - low]
    own = set().union(*_names(table, label)) if kind.named else set()
    cells = {column: [x for x in _names(table, column) if x] for column in others} if own else {}
    return [column for column, names in cells.items() if 2 * sum(bool(x & own) for x in names) > len(names)]


def _names(table: Table, column: str) -> list[set[str]]:
    cells = (listed(plain(row.get(column))) for row in table.sample[:ROWS_TO_COMPARE])
    lists = (x if isinstance(x, list) else str("" if x is None else x).split(",") for x in cells)
    return [{str(item).strip().casefold() for item in items} - {""} for items in lists]


def _range(table: Table, column: str) -> tuple[float, float]:
    try:
        numbers = [float(row[column]) for row in table.sample[:ROWS_TO_COMPARE]]
        return min(numbers), max(numbers)
    except (KeyError, TypeError, ValueError, OverflowError):
        return math.nan, math.nan


def label_column(table: Table, kind: LabelKind, columns: Columns, *, labels: bool | None) -> str | None:
    label = _label_columns(table, kind, columns, labels)[0]
    if labels and not label:
        raise missing_column(table, "no column of answers was found", "--label-column")
    return label


def roles(table: Table, kind: LabelKind, columns: Columns, *, labels: bool | None) -> Roles:
    label, several = _label_columns(table, kind, columns, labels)
    hint = TWO_FILES if len(table.columns) == 1 or kind.is_text else ""
    unlabelled = bool(labels) and not label and not several
    has_text = any(plain_name(column) in TEXTS for column in table.columns)
    text, pair = _text_columns(table, kind, columns, spanned=has_text and plain_name(label or "") in SPANS)
    if text is None and unlabelled:
        raise missing_column(
            table, "no column of texts or of labels was found", "--text-column and --label-column", hint
        )
    if text is None:
        raise missing_column(table, "no column of texts was found", columns.text_flag)
    if unlabelled:
        raise missing_column(table, "no column of labels was found", "--label-column", hint)
    if label is not None and label in (text, pair):
        raise TlkitError(f"{table.name}: {quoted(label)} is both the text and the label. Check --label-column.")
    document = chosen_column(table, columns.document, "--document-column")
    if document is None and kind.takes_words:
        document = usual_column(table, DOCUMENTS, "--document-column")
    return Roles(text, pair, label, document, several)


def missing_column(table: Table, what: str, flag: str, hint: str = "") -> TlkitError:
    return TlkitError(
        f"{table.name}: {what}; its columns are {listing(table.columns)}.{hint} Name the column with {flag}, "
        "or give its number if the file has no header."
    )


def chosen_column(table: Table, name: str | None, flag: str) -> str | None:
    if name is None or name in table.columns:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    matches = [column for column in table.columns if plain_name(column) == plain_name(name)]
    if len(matches) != 1:
        raise missing_column(table, f"there is no column {quoted(name)}", flag, suggestion(name, table.columns))
    return matches[0]


def usual_column(table: Table, names: list[str], flag: str, *, first_wins: bool = True) -> str | None:
    matches = [column for column in table.columns if first_wins and plain_name(column) == names[0]]
    matches = matches or [column for column in table.columns if plain_name(column) in names]
    if len(matches) > 1:
        raise TlkitError(f"{table.name}: {listing(matches)} could each be meant. Choose one with {flag}.")
    return matches[0] if matches else None


def _text_columns(table: Table, kind: LabelKind, columns: Columns, *, spanned: bool) -> tuple[str | None, str | None]:
    text, pair = (
        chosen_column(table, columns.text, columns.text_flag),
        chosen_column(table, columns.pair, "--pair-column"),
    )
    if text is None and kind.within_text and not spanned and (words := usual_column(table, WORDS, "--text-column")):
        first = listed(table.first.get(words), mappings=True)
        described = isinstance(first, list) and any(isinstance(word, dict) for word in first)  # as Prodigy's are
        text = None if described or isinstance(first, int) else words
    if kind.is_text:
        if pair is not None:
            raise TlkitError("A source is one text. Join the two in one column, and leave out --pair-column.")
        # Beside "text", a column "source" often says where that is from.
        text = text or usual_column(table, [*SOURCES, "text"], "--text-column", first_wins=False)
    elif text is None and pair is None:
        by_plain = {plain_name(column): column for column in table.columns}
        for first, second in PAIRS:
            if first in by_plain and second in by_plain:
                return by_plain[first], by_plain[second]
    text = text or table.text
    for names in (TEXTS, WORDS, LESS_USUAL_TEXTS):
        text = text or usual_column(table, names, columns.text_flag)
    return text, pair
