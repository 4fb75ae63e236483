"""From what the user named (files, a folder, a saved data set, data in memory) to a split of examples."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.config.settings import ReadSettings
from tlkit.data.columns import TWO_FILES, Columns
from tlkit.data.content import Content, derived
from tlkit.data.examples import Split, Table
from tlkit.data.formats.file import File
from tlkit.data.formats.lines import no_file
from tlkit.data.formats.parallel import Aligned, read_aligned
from tlkit.data.formats.records import read_memory, read_parquet, read_saved
from tlkit.data.formats.standoff.brat import annotations_of, text_of
from tlkit.data.formats.table import FORMATS, file_format
from tlkit.data.formats.word_lines.conll import looks_like_conll
from tlkit.data.label_kind import LabelKind
from tlkit.data.relations import with_relations
from tlkit.data.splits.finding import Shards, is_saved_dataset, one_split
from tlkit.data.splits.folders import label_files, labels_beside
from tlkit.data.splits.several import Files
from tlkit.data.tables.predicted import by_input
from tlkit.data.tables.word_tables import by_sentence
from tlkit.data.tagging.spellings import numbered_tags
from tlkit.errors import TlkitError, listing, quoted

HOW_LABELS_ARE_WRITTEN = {"label_separator", "decimal", "answer_as", "offsets", "span_end"}


def _files(source: Any) -> list[Path]:
    """List the files that hold a source. One in memory has none."""
    if isinstance(source, Aligned):
        return [source.sources, source.targets]
    if isinstance(source, Files):
        return [file for path in source.paths for file in _files(path)]
    if not is_path(source):
        return source.paths if isinstance(source, Shards) else []
    if (path := Path(source)).is_dir():
        return [file for file in sorted(path.rglob("*")) if file.is_file()]
    if not (text := text_of(path)).is_file():
        raise no_file(text)
    return list(dict.fromkeys(filter(None, [text, annotations_of(path), *label_files(path)])))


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
    has_tagger: bool = False  # whether a model finds the entities, so that the data need have none
    out: Path | None = field(default=None, repr=False)  # the job's own output, which is no part of a folder's data

    @classmethod
    def of(cls, kind: LabelKind, settings: ReadSettings) -> "Reader":
        if settings.format not in (None, *FORMATS):
            raise TlkitError(f"--format can't be {quoted(settings.format)}: it should be one of {listing(FORMATS)}.")
        given = dict(settings)
        named: dict[str, Any] = {x: given.get(f"{x}_column") for x in ("text", "pair", "label", "document", "sentence")}
        columns = Columns(
            **named,
            **{name: given[name] for name in given.keys() & HOW_LABELS_ARE_WRITTEN},
            choices=tuple(given.get("choice_columns") or ()),
            tag_names=numbered_tags(given.get("label_map")),
        )
        reader = cls(kind, settings.format, settings.encoding, columns, settings.sheet, settings.config, settings.unit)
        reader = replace(reader, has_tagger=bool(given.get("tagger")))
        return replace(reader, documents=given.get("context") == "document", out=given.get("out"))

    def read(self, source: Any, *, labels: bool | None, name: str = "the data", split: str | None = None) -> Split:
        """Read a split. `labels` is True where they are needed, False where they are not read, and None where optional.

        `split` is the one to read from a source that has several.
        """
        if split is not None:
            source = one_split(source, split, self.config, self.streams)
        if isinstance(source, Split):
            return source
        if self.kind.relations:
            marked = replace(self, kind=replace(self.kind, relations=False, entities=True, links=True))
            is_bare = self.has_tagger and labels is False
            return with_relations(marked.read(source, labels=False if is_bare else labels or None, name=name), labels)
        if self.kind.is_implicit and labels is not False:
            texts = self.read(source, labels=False, name=name)
            return replace(texts, read=derived(lambda: (replace(x, label=1) for x in texts), [texts.read], "implicit"))
        source = Files.of(source, self.out) or source
        found = self._read(source, labels, name)
        if self.streams or not self.kind.rows.__module__.startswith("tlkit."):  # A user's code may change at any time.
            return found
        return replace(found, read=Content(found.read, _files(source), (self, labels), keeps=bool(labels)))

    def _read(self, source: Any, labels: bool | None, name: str) -> Split:
        if isinstance(source, Files):
            return self._several(source, labels)
        table = self._table(source, name) if not is_path(source) else self._file(Path(source), labels)
        if isinstance(table, Split):
            return table
        rows, kind, columns = self.kind.rows, self.kind, self.columns
        table = by_input(rows.flatten(table, kind, columns, labels=labels is not False), kind, columns)
        return rows(by_sentence(table, kind, columns, labels=labels), kind, columns, labels).split()

    def _several(self, files: Files, labels: bool | None) -> Split:
        """Among several files, one of plain text is one document unless --unit says otherwise."""
        reader = replace(self, unit=self.unit or "file")
        if labels is False or not (classes := files.by_class(self.kind)):
            bare = [path for path in files.paths if path.suffix == ".txt" and not annotations_of(path)]
            if labels and self.kind.entities and 0 < len(bare) <= sum(map(bool, map(annotations_of, files.paths))):
                bare = [path for path in bare if not (label_files(path) or looks_like_conll(path, self.encoding))]
                if bare:
                    raise TlkitError(
                        f"{bare[0]} has no {bare[0].stem}.ann beside it. An empty one says that it has no entities."
                    )
            return files.without_label_files().joined(
                lambda path: (self if label_files(path) else reader)._read(path, labels, str(path))
            )

        def labelled(path: Path) -> Split:
            texts, name = replace(reader, format="text")._read(path, False, str(path)), classes.class_of(path)
            label = [name] if self.kind.several else name
            examples = lambda: (replace(x, label=label) for x in texts if x.text or reader.unit == "file")  # noqa: E731
            return replace(texts, read=examples, description=f"{texts.description}, in a folder for each class")

        return classes.joined(labelled)

    def _table(self, source: Any, name: str) -> Table:
        if isinstance(source, Aligned):
            return read_aligned(source, self.encoding, self.kind)
        return read_parquet(source.paths) if isinstance(source, Shards) else read_memory(source, name)

    def _file(self, path: Path, labels: bool | None) -> Table | Split:
        if is_saved_dataset(path):
            return read_saved(path)
        if not path.is_file():
            raise no_file(path)
        file = File(path, self.encoding, self.kind, labels, self.columns, self.sheet, self.unit, self.documents)
        beside = labels is not False and self.kind.has_labels and labels_beside(path, by_word=self.kind.within_text)
        if beside and not self.format and not self.columns.chosen and not looks_like_conll(path, self.encoding):
            return read_aligned(Aligned(path, beside), self.encoding, self.kind)
        format = FORMATS[self.format or file_format(file)]
        content = format.read(file)
        if isinstance(content, Split) and self.kind.needs_table:
            raise TlkitError(
                f"{path} was read as {content.description}, and this task needs a table or JSON. Set --format."
            )
        if isinstance(content, Split) and labels and not (format.word_labels and self.kind.within_text):
            raise TlkitError(
                f"{path} was read as {content.description}, which has no labels for this task. Set --format.{TWO_FILES}"
            )
        return content
