"""What a task's labels are like, as far as reading and checking them goes. `tables/kinds.py` has the usual kinds."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LabelKind:
    rows: Any  # the subclass of `Rows` that turns a table's row into an example
    columns: tuple[str, ...] = ("label",)  # The usual names of the label's column; the first wins a tie.
    settings: tuple[str, ...] = ()  # the settings of reading that matter for this kind alone
    has_labels: bool = True
    named: bool = False  # The labels come from a fixed set of names.
    several: bool = False  # A text has any number of them.
    numeric: bool = False
    by_word: bool = False  # There is a label for each word.
    entities: bool = False  # The labels mark entities: as tags if `by_word`, and else as spans of characters.
    relations: bool = False  # The labels are relations between entities, which are a part of the input.
    links: bool = False  # The readers of entities are to read those relations too.
    is_text: bool = False  # The label is a text, which may stand in a second file.
    any_is_right: bool = False  # Rows with one input give it several right labels, as an image has captions.
    is_implicit: bool = False  # The data needs no labels, as the task predicts its text. Each example gets 1.
    needs_table: bool = False  # An input has several parts, which lines of text can't hold.

    @property
    def one_class(self) -> bool:
        return self.named and not self.several and not self.within_text

    @property
    def within_text(self) -> bool:
        """Whether the labels are of parts of the text."""
        return self.by_word or self.entities or self.relations

    @property
    def takes_words(self) -> bool:
        """Whether an input may be a list of words."""
        return self.within_text or not self.has_labels
