"""The examples that belong together: the rows of a document or a passage, wherever they stand, and copies."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from hashlib import blake2b
from statistics import median

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.text.context import has_documents

# Datelines and sign-offs recur in unrelated documents, so only longer sentences tie documents together.
WORDS_THAT_TIE_DOCUMENTS = 8
MOST_IN_A_GROUP = 0.9  # Beyond this share of the examples, the sentences that tie a group are boilerplate.
# A document is outsized if it holds such a share of the examples, and is so many times the usual document.
OUTSIZED = ((0.05, 10), (0.2, 3))
LEAST_PARTS = 20  # into which an outsized document is divided


def text_key(example: Example) -> bytes:
    """Identify what an example asks, whatever its case and spacing."""
    texts = (example.text, example.pair or "", *(example.choices or ()))
    return _digest("\t".join(" ".join(text.casefold().split()) for text in texts))


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).digest()


@dataclass(frozen=True)
class Units:
    """Runs of neighbours: documents, parts of outsized documents, and the examples outside any document."""

    numbers: list[int]  # the unit of each example
    outsized: list[int]  # for each example, the number from 1 of its outsized document, or else 0
    shared: list[tuple[int, Hashable]]  # units, each with a value that keeps it beside the others with that value

    @classmethod
    def of(cls, split: Split) -> "Units":
        documents, shared, by_value = [], [], set()
        number, previous, marked = -1, None, has_documents(split)
        for index, example in enumerate(split):
            number += not marked or example.document is None or example.document != previous
            previous = example.document
            documents.append(number)
            shared += [(index, _digest(value)) for value in example.groups]
            by_value.update([number] if example.groups else [])
        # A value that every row has groups nothing.
        everywhere = {key for key, count in Counter(key for _, key in shared).items() if count == len(documents)}
        numbers, outsized = _divided(documents, by_value) if marked else (documents, [0] * len(documents))
        return cls(numbers, outsized, [(numbers[index], key) for index, key in shared if key not in everywhere])

    def joined(self, more: list[tuple[int, Hashable]]) -> np.ndarray:
        """Give each example a group, such that units which share a key in `shared` or `more` are in the same one."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        first: dict[Hashable, int] = {}
        count = self.numbers[-1] + 1 if self.numbers else 0
        edges = [(unit, first.setdefault(key, unit)) for unit, key in self.shared + more]
        graph = coo_array((np.ones(len(edges)), np.array(edges, np.int64).reshape(-1, 2).T), shape=(count, count))
        return connected_components(graph, directed=False)[1][self.numbers]


def _divided(documents: list[int], by_value: set[int]) -> tuple[list[int], list[int]]:
    """Divide each outsized document, which is what a second corpus without marks looks like after one with them."""
    sizes, part_sizes = Counter(documents), dict[int, int]()
    for document, size in sizes.most_common(LEAST_PARTS):
        usual = median(other for number, other in sizes.items() if number != document)
        is_outsized = any(size > share * len(documents) and size > times * usual for share, times in OUTSIZED)
        if is_outsized and size >= LEAST_PARTS and document not in by_value:
            part_sizes[document] = int(min(usual, size // LEAST_PARTS))
    numbers, unit, start = [], -1, 0
    for index, document in enumerate(documents):
        if not index or document != documents[index - 1] or index - start == part_sizes.get(document):
            unit, start = unit + 1, index
        numbers.append(unit)
    return numbers, [document + 1 if document in part_sizes else 0 for document in documents]


def document_numbers(split: Split) -> list[int] | None:
    """Number each example's document or passage from 1, or return None if no two examples share one."""
    groups = Units.of(split).joined([])
    return (groups + 1).tolist() if len(set(groups.tolist())) < len(groups) else None


def inseparable(split: Split, units: Units) -> list[int]:
    """Give each example a group that must stay on one side of a split: its document or passage, and their copies."""
    sizes, marked = Counter(units.numbers), has_documents(split)
    contents = [blake2b(digest_size=12) for _ in sizes]
    ties: list[tuple[int, Hashable]] = []
    for unit, example in zip(units.numbers, split, strict=True):
        words = example.text.casefold().split()
        text = "\t".join([" ".join(words), *(example.pair or "").casefold().split(), ""])
        contents[unit].update(text.encode())
        if marked and example.document is not None and len(words) >= WORDS_THAT_TIE_DOCUMENTS:
            ties.append((unit, _digest(text)))
    copies: list[tuple[int, Hashable]] = [(unit, content.digest()) for unit, content in enumerate(contents)]
    groups = units.joined(copies + ties)
    if ties and np.bincount(groups).max() > MOST_IN_A_GROUP * len(groups):
        groups = units.joined(copies)
    return groups.tolist()
