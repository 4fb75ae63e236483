"""From what the user named (a file, a saved data set, data in memory) to a split of examples."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.settings import ReadSettings
from tlkit.data.columns import Columns
from tlkit.data.conll import read_conll
from tlkit.data.conllu import read_conllu
from tlkit.data.delimited import read_delimited
from tlkit.data.examples import BY_WORD, Shape, Split, Table
from tlkit.data.exports import flattened
from tlkit.data.formats import file_format
from tlkit.data.json_files import read_json
from tlkit.data.lines import read_paragraphs, read_text
from tlkit.data.records import read_memory, read_parquet, read_saved
from tlkit.data.rows import table_split
from tlkit.data.splits import Shards, is_saved_dataset, no_file, one_split
from tlkit.data.workbook import read_workbook
from tlkit.errors import TlkitError

BY_LINE = {"conll": ("CoNLL", read_conll), "conllu": ("CoNLL-U", read_conllu)}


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
        table = flattened(table, self.shape, labels=labels is not False)
        return table_split(table, self.shape, self.columns, labels=labels)

    def _table(self, source: Any, name: str) -> Table:
        return read_parquet(source.paths) if isinstance(source, Shards) else read_memory(source, name)

    def _file(self, path: Path, labels: bool | None) -> Table | Split:
        if is_saved_dataset(path):
            return read_saved(path)
        if not path.is_file():
            raise no_file(path)
        format = self.format or file_format(path, self.encoding, self.shape, self.columns, labels=labels)
        if format in ("csv", "tsv"):
            return read_delimited(path, self.encoding, format, self.columns)
        if format == "xlsx":
            return read_workbook(path, self.sheet, self.columns)
        if format in ("json", "jsonl"):
            return read_json(path, self.encoding)
        if format == "parquet":
            return read_parquet([path])
        kind, read = BY_LINE.get(format, ("plain text", None))
        if labels and (read is None or self.shape not in BY_WORD):
            raise TlkitError(f"{path} was read as {kind}, which has no labels for this task. Set --format.")
        if read is not None:
            shape = self.shape if labels is not False and self.shape in BY_WORD else "unlabelled"
            return Split(str(path), partial(read, path, self.encoding, self.columns, shape), kind)
        if self.unit == "paragraph":
            return Split(str(path), partial(read_paragraphs, path, self.encoding), f"{kind}, a text in each paragraph")
        return Split(str(path), partial(read_text, path, self.encoding, documents=self.documents), kind)
