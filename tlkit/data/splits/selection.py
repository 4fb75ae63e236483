"""Choosing the documents of a corpus that are most like a sample of text, by hashed n-gram importance weights.

The weights are those of Xie et al. (2023). The corpus is read once, and memory follows the size of what is kept.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np

from tlkit.data.examples import Example, Split, chunks
from tlkit.data.text.decontamination import WORD
from tlkit.data.text.near_copies import DistinctTexts, sampled_word_runs
from tlkit.data.text.tokens import Tokens
from tlkit.errors import TlkitError

BUCKETS = 2**18
# The sample is small, so its shares are mixed with the corpus's. No one word can then outweigh a whole document.
SAMPLE_WEIGHT = 0.5
NEUTRAL_TERMS = 20  # Each document counts as if it had so many more terms of no weight, or the shortest would win.
MARGIN = 2  # The candidates hold this many times what is wanted, as the weights change while the corpus is read.
PLACE_IN_A_FILE = re.compile(r" (line|row|article|paragraph) \d+.*")
FILES_NAMED = 5


def _terms(text: str) -> list[str]:
    words = WORD.findall(text.casefold())
    return [*words, *map(" ".join, pairwise(words))]


def _counts(texts: list[str]) -> Any:
    """Return a sparse row of counts for each text."""
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(BUCKETS, input_type="string", dtype=np.float32, alternate_sign=False).transform(
        map(_terms, texts)
    )


def _file(example: Example) -> str:
    return PLACE_IN_A_FILE.sub("", example.where)


@dataclass
class _Candidate:
    number: int
    example: Example
    tokens: int = 0  # This and `runs` are worked out only once the document is among the best.
    runs: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Selection:
    documents: list[Example]  # in the corpus's order
    tokens: int
    near_copies: int  # that would have been kept otherwise
    read: Counter[str]  # the number of documents in each file

    def record(self) -> dict[str, Any]:
        kept = Counter(map(_file, self.documents))
        files = [{"name": PurePath(x).name, "kept": n, "of": self.read[x]} for x, n in kept.most_common(FILES_NAMED)]
        sizes = {"kept": len(self.documents), "of": self.read.total(), "tokens": self.tokens}
        return sizes | {"near_copies": self.near_copies, "files": files if len(self.read) > 1 else []}


class _Pool:
    """The documents that may yet be chosen."""

    def __init__(self, sample: Iterable[Example], tokens: Tokens) -> None:
        self.tokens, self.near_copies, self.candidates = tokens, 0, list[_Candidate]()
        self._rows: list[Any] = []
        self._corpus, self._sample = np.zeros(BUCKETS), np.zeros(BUCKETS)
        for examples in chunks(sample):
            self._sample += _counts([example.text for example in examples]).sum(0).A1
        if not self._sample.any():
            raise TlkitError("The text that the corpus is to be like has no words.")

    def add(self, candidates: list[_Candidate]) -> None:
        self.candidates += candidates
        self._rows.append(rows := _counts([candidate.example.text for candidate in candidates]))
        np.add.at(self._corpus, rows.indices, rows.data)

    def keep_best(self, wanted: float) -> None:
        """Keep the best candidates, without near copies, until they hold `wanted` tokens."""
        from scipy.sparse import vstack

        rows = vstack(self._rows, "csr")
        ratios = self._sample / self._sample.sum() * self._corpus.sum() / np.maximum(self._corpus, 1)
        scores = rows @ np.log(SAMPLE_WEIGHT * ratios + 1 - SAMPLE_WEIGHT) / (rows.sum(1).A1 + NEUTRAL_TERMS)
        kept, distinct, total = [], DistinctTexts(), 0
        for at in np.argsort(-scores, kind="stable").tolist():
            if total >= wanted:
                break
            candidate = self.candidates[at]
            candidate.runs = candidate.runs or sampled_word_runs(candidate.example.text)
            if not distinct.add(candidate.runs):
                self.near_copies += 1
                continue
            candidate.tokens = candidate.tokens or len(self.tokens.texts([candidate.example.text])[0])
            kept.append(at)
            total += candidate.tokens
        self.candidates, self._rows = [self.candidates[at] for at in kept], [rows[kept]]


def most_like(corpus: Split, sample: Iterable[Example], tokens: Tokens, wanted: int) -> Selection:
    """Return about `wanted` tokens of the corpus: the documents that are most like `sample`, without near copies."""
    pool, read, unsorted = _Pool(sample, tokens), Counter[str](), 0
    for examples in chunks(corpus):
        pool.add([_Candidate(number, x) for number, x in enumerate(examples, read.total())])
        read.update(map(_file, examples))
        unsorted += sum(len(example.text) for example in examples)
        if unsorted > max(10 * MARGIN * wanted, 4 * BUCKETS):  # characters; the pool is sorted once it has trebled
            pool.keep_best(MARGIN * wanted)
            unsorted = 0
    if not read:
        raise TlkitError(f"{corpus.name} has no examples.")
    pool.keep_best(wanted)
    chosen = sorted(pool.candidates, key=lambda candidate: candidate.number)
    return Selection([x.example for x in chosen], sum(x.tokens for x in chosen), pool.near_copies, read)
