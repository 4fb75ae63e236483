"""BM25 over a corpus of any size. bm25s weighs one block of documents at a time, and the blocks lie in a file."""

import mmap
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from tlkit.console import progress
from tlkit.data.cache import entry, make_room, open_entry, write_entry
from tlkit.data.examples import Split
from tlkit.data.text.language import text_sample
from tlkit.features.search.terms import Terms

BLOCK = 4096  # documents
K1, B = 1.5, 0.75  # as bm25s has them
SCHEMA = pa.schema({"term": pa.uint64(), "documents": pa.list_(pa.int32()), "weights": pa.list_(pa.float32())})


def _hashes(terms: Any) -> np.ndarray:
    """Terms are known by their hashes, so that no vocabulary is held in memory."""
    digests = (blake2b(term.encode(errors="surrogatepass"), digest_size=8).digest() for term in terms)
    return np.frombuffer(b"".join(digests), np.uint64)


def _idf(holders: np.ndarray, documents: int) -> np.ndarray:
    return np.log1p((documents - holders + 0.5) / (holders + 0.5))


def _block(texts: list[list[str]], mean_length: float) -> pa.RecordBatch:
    """Return each term's documents and weights, less its rarity, which only the whole corpus can tell."""
    import bm25s

    if not (terms := list({term for text in texts for term in text})):
        return pa.RecordBatch.from_pylist([], SCHEMA)
    order = np.argsort(hashes := _hashes(terms))
    numbers = {terms[old]: new for new, old in enumerate(order.tolist())}
    # These two make the block's own mean length act as that of the corpus does.
    fixed, by_length = K1 * (1 - B), K1 * B * sum(map(len, texts)) / len(texts) / mean_length
    index = bm25s.BM25(k1=fixed + by_length, b=by_length / (fixed + by_length))
    index.index(
        ([[numbers[x] for x in text] for text in texts], numbers), create_empty_token=False, show_progress=False
    )
    starts, documents = (index.scores[name].astype(np.int32) for name in ("indptr", "indices"))
    holders = np.diff(starts)
    weights = (index.scores["data"] / np.repeat(_idf(holders, len(texts)), holders)).astype(np.float32)
    return pa.record_batch(
        [hashes[order], *(pa.ListArray.from_arrays(starts, x) for x in (documents, weights))], SCHEMA
    )


def _write(file: IO[bytes], documents: Split) -> None:
    terms, count, length = Terms.of(text_sample(documents)), 0, 0
    for document in documents:
        count, length = count + 1, length + len(terms.words(document.text))
    facts = {"language": terms.language, "documents": str(count), "terms": str(length)}
    texts = (document.text for document in documents)
    with (
        pa.ipc.new_stream(file, SCHEMA.with_metadata(facts)) as writer,
        progress("Indexing", count, "texts") as advance,
    ):
        while block := terms(islice(texts, BLOCK)):
            writer.write_batch(_block(block, length / count))
            advance(len(block), sum(map(len, block)))
    file.flush()


class Bm25:
    def __init__(self, file: IO[bytes]) -> None:
        self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        facts = pa.ipc.open_stream(pa.py_buffer(self._mapped)).schema.metadata
        self._terms, self._count = Terms(facts[b"language"].decode()), int(facts[b"documents"])
        self.mean_length = int(facts[b"terms"]) / max(1, self._count)

    @classmethod
    def of(cls, documents: Split) -> "Bm25":
        """Open the index of these documents from the cache, or make it."""
        if path := entry([documents], lambda: "BM25", ".arrow"):
            with suppress(OSError), open_entry(path) as cached:
                return cls(cached)
            with suppress(OSError):  # A cache that is full only costs time.
                write_entry(path, lambda file: _write(file, documents))
                make_room(besides=path)
                with open_entry(path) as cached:
                    return cls(cached)
        with tempfile.TemporaryFile() as file:
            _write(file, documents)
            return cls(file)

    def _postings(self, wanted: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield for each block which of the `wanted` terms it has, and their weights in its documents."""
        from scipy import sparse

        for at, batch in enumerate(pa.ipc.open_stream(pa.py_buffer(self._mapped))):
            terms, size = batch["term"].to_numpy(), min(BLOCK, self._count - at * BLOCK)
            places = terms.searchsorted(wanted)
            held = np.flatnonzero(np.append(terms, np.uint64(0))[places] == wanted)
            documents, weights = (batch[name].take(places[held]) for name in ("documents", "weights"))
            parts = weights.values.to_numpy(), documents.values.to_numpy(), documents.offsets.to_numpy()
            yield held, sparse.csr_array(parts, shape=(len(held), size))
            if hasattr(mmap, "MADV_DONTNEED"):  # The pages that were read then count as the system's file cache.
                self._mapped.madvise(mmap.MADV_DONTNEED)

    def scores(self, queries: list[str]) -> Iterator[np.ndarray]:
        """Yield (queries, documents) for each block."""
        from scipy import sparse

        asked = self._terms(queries)
        wanted, columns = np.unique(_hashes(term for terms in asked for term in terms), return_inverse=True)
        holders = np.zeros(len(wanted))
        for held, weights in self._postings(wanted):
            holders[held] += np.diff(weights.indptr)
        rows, rarity = np.repeat(np.arange(len(asked)), list(map(len, asked))), _idf(holders, self._count)[columns]
        matrix = sparse.csc_array((rarity.astype(np.float32), (rows, columns)), shape=(len(asked), len(wanted)))
        for held, weights in self._postings(wanted):
            yield (matrix[:, held].tocsr() @ weights).toarray()
