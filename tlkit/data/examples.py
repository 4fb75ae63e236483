"""What every reader gives to every task."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal, Self

# What a task reads: texts with a class, texts with a number, words with tags, or texts or words alone.
Shape = Literal["class", "number", "tags", "unlabelled"]


@dataclass(frozen=True, slots=True)
class Example:
    text: str = ""  # where `words` came split, those joined by spaces
    pair: str | None = None
    words: list[str] | None = None
    label: Any = None  # a class name, a number, or an IOB2 tag for each word
    document: int | None = None  # equal for neighbours of one document, where the data marks documents
    where: str = ""  # "train.csv line 14", for messages


@dataclass(frozen=True)
class Split:
    """Examples that can be read any number of times, and are never all in memory."""

    name: str
    read: Callable[[], Iterable[Example]]
    found: str = ""  # the format and columns, in words
    class_names: list[str] = field(default_factory=list)  # where the data states them, in its order

    @property
    def public_name(self) -> str:
        """The name without its folders, for what a run stores."""
        return ", ".join(PurePath(part).name for part in self.name.split(", "))

    def __iter__(self) -> Iterator[Example]:
        return iter(self.read())

    def relabelled(self, rename: Callable[[Example], Any]) -> Self:
        def read() -> Iterator[Example]:
            for example in self:
                yield example if example.label is None else replace(example, label=rename(example))

        return replace(self, read=read)


@dataclass(frozen=True)
class Table:
    """Rows of named cells, whatever format they came in."""

    name: str
    format: str
    columns: list[str]
    rows: Callable[[], Iterable[tuple[str, dict[str, Any]]]]  # each with its place, as in Example.where
    class_names: dict[str, list[str]] = field(default_factory=dict)  # for columns that hold ClassLabel ids
