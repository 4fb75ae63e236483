"""From what the user named (a file, a saved data set, data in memory) to a split of examples."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.settings import ReadSettings
from tlkit.data.columns import TWO_FILES, Columns
from tlkit.data.content import Content
from tlkit.data.examples import Split, Table
from tlkit.data.formats.parallel import Aligned, has_bars, read_aligned, read_barred
from tlkit.data.formats.records import read_memory, read_parquet, read_saved
from tlkit.data.formats.table import EXTENSIONS, FORMATS, UNREAD_EXTENSIONS, File, extension, file_format
from tlkit.data.label_kind import LabelKind
from tlkit.data.splits.finding import Shards, is_saved_dataset, no_file, one_split
from tlkit.errors import TlkitError, listing, quoted


def _files(source: Any) -> list[Path]:
    """List the files that hold a source. One in memory has none."""
    if isinstance(source, Aligned):
        return [source.sources, source.targets]
    if not is_path(source):
        return source.paths if isinstance(source, Shards) else []
    return [path for path in sorted(Path(source).rglob("*")) if path.is_file()] or [Path(source)]


@dataclass(frozen=True)
class Reader:
    kind: LabelKind
    format: str | None = None
    encoding: str = "utf-8"
    columns: Columns = field(default_factory=Columns)
    sheet: str | None = None
    config: str | None = None
    unit: str | None = None
    documents: bool = False  # whether blank lines part the documents of plain text
    streams: bool = False  # whether a Hub data set is read without being downloaded

    @classmethod
    def of(cls, kind: LabelKind, settings: ReadSettings) -> "Reader":
        if settings.format not in (None, *FORMATS):
            raise TlkitError(f"--format can't be {quoted(settings.format)}: it should be one of {listing(FORMATS)}.")
        given = dict(settings)
        chosen = [given.get(f"{role}_column") for role in ("text", "pair", "label", "document")]
        columns = Columns(*chosen, given.get("label_separator", ","), given.get("decimal"))  # type: ignore[call-arg, arg-type]
        columns = replace(columns, choices=tuple(given.get("choice_columns") or ()), answer_as=given.get("answer_as"))
        columns = replace(columns, offsets=given.get("offsets"))
        reader = cls(kind, settings.format, settings.encoding, columns, settings.sheet, settings.config, settings.unit)
        return replace(reader, documents=given.get("context") == "document")

    def read(self, source: Any, *, labels: bool | None, name: str = "the data", split: str | None = None) -> Split:
        """Read a split. `labels` is True where they are needed, False where they are not read, and None where optional.

        `split` is the one to read from a source that has several.
        """
        if split is not None:
            source = one_split(source, split, self.config, self.streams)
        if isinstance(source, Split):
            return source
        found = self._read(source, labels, name)
        if self.streams or not self.kind.rows.__module__.startswith("tlkit."):  # A user's code may change at any time.
            return found
        return replace(found, read=Content(found.read, _files(source), (self, labels)))

    def _read(self, source: Any, labels: bool | None, name: str) -> Split:
        table = self._table(source, name) if not is_path(source) else self._file(Path(source), labels)
        if isinstance(table, Split):
            return table
        rows = self.kind.rows
        return rows(rows.flatten(table, self.kind, labels=labels is not False), self.kind, self.columns, labels).split()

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
        if self.kind.is_text and unnamed and has_bars(path, self.encoding):
            return read_barred(path, self.encoding)
        file = File(path, self.encoding, self.kind, labels, self.columns, self.sheet, self.unit, self.documents)
        format = FORMATS[self.format or file_format(file)]
        content = format.read(file)
        if isinstance(content, Split) and self.kind.needs_table:
            raise TlkitError(
                f"{path} was read as {content.description}, and this task needs a table or JSON. Set --format."
            )
        if isinstance(content, Split) and labels and not (format.word_labels and self.kind.by_word):
            hint = TWO_FILES if self.kind.is_text else ""
            raise TlkitError(
                f"{path} was read as {content.description}, which has no labels for this task. Set --format.{hint}"
            )
        return content
