"""The rows that a model has been trained on, as hashes of their texts."""

from dataclasses import dataclass, field
from hashlib import blake2b
from unicodedata import normalize

import numpy as np

from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.labels import WeightedLabel


def row_hash(example: Example) -> int:
    """Identify what an example asks, whatever its case, spacing and Unicode form. Runs store these numbers."""
    texts = (example.text, example.pair or "", *(example.choices or ()))
    text = "\t".join("".join(normalize("NFKC", part).casefold().split()) for part in texts)
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


@remembered
def _hashes(split: Split, self_labelled: bool | None = None) -> list[int]:
    return [row_hash(x) for x in split if self_labelled in (None, x.is_guessed or isinstance(x.label, WeightedLabel))]


@dataclass(frozen=True, repr=False, eq=False)
class Seen:
    hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # distinct and in order

    @classmethod
    def of(cls, split: Split, self_labelled: bool | None = None) -> "Seen":
        """Return all rows, or just those that the model has or has not labelled itself."""
        return cls(np.unique(np.array(_hashes(split, self_labelled), np.uint64)))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(np.union1d(self.hashes, other.hashes))

    def __sub__(self, other: "Seen") -> "Seen":
        return Seen(np.setdiff1d(self.hashes, other.hashes))

    def __len__(self) -> int:
        return len(self.hashes)

    def __repr__(self) -> str:
        """Tell any two apart, for the cache."""
        return f"Seen({blake2b(self.hashes.tobytes(), digest_size=16).hexdigest()})"

    def unseen_rows(self, split: Split) -> np.ndarray | None:
        """Return for each row whether it is new, or None if all are."""
        unseen = ~np.isin(np.array(_hashes(split), np.uint64), self.hashes) if len(self) else None
        return None if unseen is None or unseen.all() else unseen


NOTHING = Seen()
