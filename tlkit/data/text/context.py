"""Document context: neighbouring sentences of one document become one example, and so share windows."""

from collections.abc import Iterable, Iterator

from tlkit.data.cache import remembered
from tlkit.data.examples import Example
from tlkit.data.text.documents import MAX_CHARACTERS


@remembered
def has_documents(examples: Iterable[Example]) -> bool:
    """Tell whether the marks group anything. Some tools put one -DOCSTART- on top of a file, or an id on each row."""
    documents, grouped, previous = 0, False, None
    for example in examples:
        if example.document is not None:
            documents, grouped = documents + (example.document != previous), grouped or example.document == previous
            if documents > 1 and grouped:
                return True
        previous = example.document
    return False


def in_documents(examples: Iterable[Example]) -> Iterator[Example]:
    """Yield each document as an example with `parts`. Examples outside any document pass as they are."""
    parts: list[Example] = []
    size = 0
    for example in examples:
        if parts and (example.document != parts[0].document or size >= MAX_CHARACTERS):
            yield _joined(parts)
            parts, size = [], 0
        if example.document is None:
            yield example
        else:
            parts.append(example)
            size += len(example.text) + 1
    if parts:
        yield _joined(parts)


def _joined(parts: list[Example]) -> Example:
    return Example(" ".join(part.text for part in parts), where=parts[0].where, parts=tuple(parts))
