"""From what the user named (a file, a saved data set, data in memory) to a split of examples."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.settings import ReadSettings
from tlkit.data.columns import TWO_FILES, Columns
from tlkit.data.examples import BY_WORD, Shape, Split, Table
from tlkit.data.formats.annotation_tools import flattened
from tlkit.data.formats.conll import read_conll
from tlkit.data.formats.conllu import read_conllu
from tlkit.data.formats.delimited import read_delimited
from tlkit.data.formats.json_files import read_json
from tlkit.data.formats.lines import read_paragraphs, read_text
from tlkit.data.formats.parallel import Aligned, by_language, has_bars, read_aligned, read_barred
from tlkit.data.formats.records import read_memory, read_parquet, read_saved
from tlkit.data.formats.table import EXTENSIONS, UNREAD_EXTENSIONS, extension, file_format
from tlkit.data.formats.workbook import read_workbook
from tlkit.data.splits.finding import Shards, is_saved_dataset, no_file, one_split
from tlkit.data.tables.choices import ChoiceRows
from tlkit.data.tables.questions import QuestionRows, read_questions
from tlkit.data.tables.rows import Rows
from tlkit.errors import TlkitError

BY_LINE = {"conll": ("CoNLL", read_conll), "conllu": ("CoNLL-U", read_conllu)}
ROWS: dict[str, type[Rows]] = {"answers": QuestionRows, "choice": ChoiceRows}


@dataclass(frozen=True)
class Reader:
    shape: Shape
    format: str | None = None
    encoding: str = "utf-8"
    columns: Columns = field(default_factory=Columns)
    sheet: str | None = None
    config: str | None = None
    unit: str | None = None
    documents: bool = False  # whether blank lines part the documents of plain text
    streams: bool = False  # whether a Hub data set is read without being downloaded

    @classmethod
    def of(cls, shape: Shape, settings: ReadSettings) -> "Reader":
        given = dict(settings)
        chosen = [given.get(f"{role}_column") for role in ("text", "pair", "label", "document")]
        columns = Columns(*chosen, given.get("label_separator", ","), given.get("decimal"))  # type: ignore[call-arg, arg-type]
        columns = replace(columns, choices=tuple(given.get("choice_columns") or ()), answer_as=given.get("answer_as"))
        columns = replace(columns, offsets=given.get("offsets"))
        reader = cls(shape, settings.format, settings.encoding, columns, settings.sheet, settings.config, settings.unit)
        return replace(reader, documents=given.get("context") == "document")

    def read(self, source: Any, *, labels: bool | None, name: str = "the data", split: str | None = None) -> Split:
        """`labels` is True where they are needed, False where not read, None where optional.

        `split` is the one to read from a source that has several.
        """
        if split is not None:
            source = one_split(source, split, self.config, self.streams)
        if isinstance(source, Split):
            return source
        table = self._table(source, name) if not is_path(source) else self._file(Path(source), labels)
        if isinstance(table, Split):
            return table
        if self.shape == "target":
            table = by_language(table)
        elif self.shape not in ROWS:
            table = flattened(table, self.shape, labels=labels is not False)
        return ROWS.get(self.shape, Rows)(table, self.shape, self.columns, labels).split()

    def _table(self, source: Any, name: str) -> Table:
        if isinstance(source, Aligned):
            return read_aligned(source, self.encoding)
        return read_parquet(source.paths) if isinstance(source, Shards) else read_memory(source, name)

    def _file(self, path: Path, labels: bool | None) -> Table | Split:
        if is_saved_dataset(path):
            return read_saved(path)
        if not path.is_file():
            raise no_file(path)
        unnamed = not self.format and extension(path) not in {*EXTENSIONS, *UNREAD_EXTENSIONS}
        if self.shape == "target" and unnamed and has_bars(path, self.encoding):
            return read_barred(path, self.encoding)
        format = self.format or file_format(path, self.encoding, self.shape, self.columns, labels=labels)
        if format in ("csv", "tsv"):
            return read_delimited(path, self.encoding, format, self.columns)
        if format == "xlsx":
            return read_workbook(path, self.sheet, self.columns)
        if format in ("json", "jsonl"):
            return (read_questions if self.shape == "answers" else read_json)(path, self.encoding)
        if format == "parquet":
            return read_parquet([path])
        kind, read = BY_LINE.get(format, ("plain text", None))
        if self.shape in ROWS:
            raise TlkitError(f"{path} was read as {kind}, and this task needs a table or JSON. Set --format.")
        if labels and (read is None or self.shape not in BY_WORD):
            hint = TWO_FILES if self.shape == "target" else ""
            raise TlkitError(f"{path} was read as {kind}, which has no labels for this task. Set --format.{hint}")
        if read is not None:
            shape = self.shape if labels is not False and self.shape in BY_WORD else "unlabelled"
            return Split(str(path), partial(read, path, self.encoding, self.columns, shape), kind)
        if self.unit == "paragraph":
            return Split(str(path), partial(read_paragraphs, path, self.encoding), f"{kind}, a text in each paragraph")
        return Split(str(path), partial(read_text, path, self.encoding, documents=self.documents), kind)
