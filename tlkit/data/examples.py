"""What every reader gives to every task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import PurePath
from typing import Any, Self

from tlkit.data.content import derived
from tlkit.data.findings import Finding, Remark
from tlkit.errors import printable

# Examples are encoded and sorted by length a chunk at a time, so memory depends on this and not on the input.
CHUNK_CHARACTERS = 64_000
ROWS_IN_A_SAMPLE = 1000


@dataclass(frozen=True, slots=True)
class Example:
    text: str = ""  # where only `words` came, those joined by spaces
    pair: str | None = None
    words: list[str] | None = None
    # A class name, a list of them, a number, an IOB2 tag or a plain label for each word, a list of answers (each with
    # `text` and `start`), the position of the right choice, or a target text.
    label: Any = None
    document: int | None = None  # equal for neighbours of one document, where the data marks documents
    where: str = ""  # "train.csv line 14", for messages
    written: list[str] | None = None  # entity tags in the data's own scheme
    remarks: tuple[Remark, ...] = ()
    source: Any = None  # a table's row as a dict, or the cells of each line of a CoNLL sentence
    parts: tuple["Example", ...] = ()  # the sentences, where this example is a document made of them
    spans: list[tuple[int, int]] | None = None  # the characters of `text` that are to get a vector
    choices: list[str] | None = None
    groups: tuple[str, ...] = ()  # Examples that share one of these values, such as a passage, are never separated.
    # Where entities came as spans of raw text: for the first word and the end of each, its exact characters.
    offsets: dict[tuple[int, int], tuple[int, int]] | None = None
    file: str | None = None  # where the data is a folder or several files, the name of its own among them
    id: str | None = None  # by which judgements name a query or a document
    # For relations: the entities, each with its `label`, `start`, `end` and any `concept`, and the relations as read.
    entities: list[dict[str, Any]] | None = None
    links: list[list[str]] | None = None
    untagged: tuple[int, ...] = ()  # the words whose tags are not known, and count in no loss
    is_guessed: bool = False  # whether a tagger has labelled it for itself
    is_dev: bool = False  # whether `select` drew the row at random, for scoring
    is_picked: bool = False  # whether it was picked to be trained on, so that it is no fair sample

    @property
    def sentences(self) -> tuple["Example", ...]:
        return self.parts or (self,)

    @property
    def origin(self) -> dict[str, str]:
        """What a result says about where its example is from."""
        return {} if self.file is None else {"file": self.file}

    def without_source(self) -> "Example":
        return replace(self, source=None)


def joined_places(words: list[str]) -> list[tuple[int, int]]:
    """Return where each word stands once they are joined by spaces."""
    places, start = [], 0
    for word in words:
        places.append((start, start + len(word)))
        start += len(word) + 1
    return places


def chunks(examples: Iterable[Example], characters: int = CHUNK_CHARACTERS) -> Iterator[list[Example]]:
    chunk: list[Example] = []
    size = 0
    for example in examples:
        chunk.append(example)
        size += len(example.text) + len(example.pair or "") + 8  # an empty text still has special tokens
        if size >= characters:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


@dataclass(frozen=True)
class Split:
    """Examples that can be read any number of times, and are never all in memory."""

    name: str
    read: Callable[[], Iterable[Example]]
    description: str = ""  # the format and columns, in words
    class_names: list[str] = field(default_factory=list)  # where the data states them, in its order
    left_out: list[Finding] = field(default_factory=list)  # the files, columns and rows that were passed over
    unlabelled: "Split | None" = None  # the rows with no label, where those have been set apart
    are_classes_described: bool = False  # whether the user gave `class_names`, so that a class needs no rows
    has_labelled_rows: bool = True  # false where the classes' names stand in for those

    @property
    def public_name(self) -> str:
        """The name without its folders, for what a run stores."""
        return printable(", ".join(PurePath(part).name for part in self.name.split(", ")))

    def __iter__(self) -> Iterator[Example]:
        return iter(self.read())

    def relabelled(self, rename: Callable[[Example], Any], by: Any = None) -> Self:
        """Return the split with other labels. It stays known to the cache if `by` is all that decides them."""

        def read() -> Iterator[Example]:
            for example in self:
                yield example if example.label is None else replace(example, label=rename(example))

        return replace(self, read=read if by is None else derived(read, [self.read], "relabelled", by))


class Row(dict[str, Any]):
    """A row of which its reader has more to tell."""

    remarks: tuple[Remark, ...] = ()
    follows_blank = False  # whether a blank row stands before it
    spill: str = ""  # what follows the last named column of a CSV row, from the separator on


@dataclass(frozen=True)
class Table:
    """Rows of named cells, whatever format they came in."""

    name: str
    format: str
    columns: list[str]
    rows: Callable[[], Iterable[tuple[str, dict[str, Any]]]]  # each with its place, as in Example.where
    class_names: dict[str, list[str]] = field(default_factory=dict)  # for columns that hold ClassLabel ids
    # Where the format itself says which columns hold the texts and the labels.
    text: str | None = None
    label: str | None = None
    left_out: list[Finding] = field(default_factory=list)
    guesses: tuple[str, ...] = ()  # the columns that are laid out as `predict` adds them

    @property
    def first(self) -> dict[str, Any]:
        return next((row for _, row in self.rows()), {})

    @cached_property
    def sample(self) -> list[dict[str, Any]]:
        """The first rows, from which the layout is told."""
        return [row for _, row in islice(self.rows(), ROWS_IN_A_SAMPLE)]
