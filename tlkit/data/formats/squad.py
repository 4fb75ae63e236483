"""SQuAD's nested JSON, as a table with a row for each question."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.data.examples import Table
from tlkit.data.formats.json_files import WRAPPED, opening, read_json, read_wrapped
from tlkit.data.formats.records import record_table
from tlkit.errors import TlkitError


def read_questions(path: Path, encoding: str) -> Table:
    """Read a JSON file of questions, in SQuAD's layout or as flat rows."""
    wrapped = WRAPPED.match(opening(path, encoding))
    flat = None if wrapped else read_json(path, encoding)
    if flat and "paragraphs" not in flat.columns:
        return flat
    articles = flat.rows if flat else partial(read_wrapped, path, encoding)
    return record_table(str(path), "SQuAD", lambda: (row for article in articles() for row in _flat(*article)))


def _flat(where: str, article: Any) -> Iterator[tuple[str, Any]]:
    """Yield an article's questions as flat rows. Anything else stays as it is."""
    if not isinstance(article, dict) or "paragraphs" not in article:
        yield where, article
        return
    title = {"title": article["title"]} if "title" in article else {}
    try:
        for number, paragraph in enumerate(article["paragraphs"], 1):
            for at, question in enumerate(paragraph["qas"], 1):
                yield (
                    f"{where} paragraph {number} question {at}",
                    {**title, "context": paragraph["context"], **question},
                )
    except (LookupError, TypeError) as error:
        raise TlkitError(f'{where}: each of SQuAD\'s "paragraphs" needs a "context" and a list "qas".') from error
