"""From what the user named to queries and documents, whichever layout they came in."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tlkit.config.fields import is_path
from tlkit.data.columns import Columns
from tlkit.data.examples import Split
from tlkit.data.reader import Reader
from tlkit.data.retrieval.documents import DOCUMENT, QUERY, beir_file, read_texts, with_ids
from tlkit.data.retrieval.judgements import has_trec_lines, read_judgements
from tlkit.data.retrieval.pairs import PAIRED, read_pairs
from tlkit.errors import TlkitError


def beir_folder(source: Any) -> Path | None:
    """Return the folder in BEIR's layout that `source` is, or whose judgements it is."""
    places = [Path(source), *Path(source).absolute().parents][:3] if is_path(source) else []
    folders = (x for at, x in enumerate(places) if not at or places[at - 1].name == "qrels")
    return next((folder for folder in folders if beir_file(folder, "corpus") and beir_file(folder, "queries")), None)


def splits_of(source: Any) -> Any:
    """Return what holds the splits of `source`, which in BEIR's layout is its folder of judgements."""
    return Path(source, "qrels") if beir_file(source, "corpus") else source


class Collection:
    """Reads a job's sets. `sources` are those, among which one in BEIR's layout brings the corpus."""

    def __init__(self, settings: Any, *sources: Any) -> None:
        self._settings, self._folder = settings, next(filter(None, map(beir_folder, sources)), None)

    @cached_property
    def corpus(self) -> Split | None:
        settings = self._settings
        if (source := self._folder if settings.corpus is None else settings.corpus) is None:
            return None
        is_alone = all(getattr(settings, name, None) is None for name in ("train", "dev", "test", "data"))
        text = settings.corpus_column or (settings.text_column if is_alone else None)
        columns = Columns(text, id=settings.id_column, title=settings.title_column, text_flag="--corpus-column")
        plain = settings if is_alone else settings.model_copy(update={"format": None, "sheet": None})
        return with_ids(read_texts(DOCUMENT, source, plain, columns))

    def read(self, source: Any, name: str) -> Split:
        settings = self._settings
        if (asked := beir_folder(source) if settings.queries is None else settings.queries) is None:
            if has_trec_lines(source, settings.encoding) and not settings.text_column:
                raise TlkitError(f"{source} holds judgements. Name the texts of their ids with --queries and --corpus.")
            reader = Reader.of(PAIRED, settings)
            reader = replace(reader, columns=replace(reader.columns, negatives=tuple(settings.negative_column or ())))
            table = reader.read(source, labels=True, name=name)
            return read_pairs(table, self.corpus, settings.label_map or {}, settings.decimal)
        if self.corpus is None:
            raise TlkitError("--queries needs --corpus, the documents that the judgements name.")
        plain = settings.model_copy(update={"format": None, "sheet": None, "unit": None})
        queries = with_ids(read_texts(QUERY, asked, plain, Columns(settings.text_column)))
        return read_judgements(source, queries, self.corpus, settings.encoding)
