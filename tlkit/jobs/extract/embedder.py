"""The place by which pickles of an `Embedder` from commit 8049fc3 name their class."""

from tlkit.features.embedder import Embedder

__all__ = ["Embedder"]
