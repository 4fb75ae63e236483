"""Queries with the documents that they are asked of."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np

from tlkit.data.examples import Example, Split

NO_DOCUMENTS = Split("", list)


def judged_as(document: Example) -> str:
    """Return the name by which a query's label knows a document: its class if it has one, and else its id."""
    return str(document.id if document.label is None else document.label)


@dataclass(frozen=True)
class Judged(Split):
    """Each example is a query. Its label gives the grade of each document that was judged, where 0 is no answer."""

    documents: Split = NO_DOCUMENTS
    has_classes: bool = False  # whether the queries are documents too, and are answered by the others of their class
    has_corpus: bool = False  # whether the documents are more than those that the judgements name
    stands_in: bool = False  # whether the queries are only sentences that were taken out of the documents

    @cached_property
    def documents_digest(self) -> str:
        hasher = blake2b(digest_size=8)
        for document in self.documents:
            hasher.update(ascii((document.id, document.text, document.label)).encode())
        return hasher.hexdigest()

    def among_at_most(self, most: int) -> Self:
        """Keep the documents that are judged, and a seeded sample of the others."""
        named = set() if self.has_classes else {name for query in self for name in query.label}
        needed = np.array([document.id in named for document in self.documents])
        if len(needed) <= most:
            return self
        needed[np.random.default_rng(0).permutation(np.flatnonzero(~needed))[: max(0, most - needed.sum())]] = True
        kept = [document for document, is_kept in zip(self.documents, needed, strict=True) if is_kept]
        return replace(self, documents=replace(self.documents, read=lambda: kept))
