"""Telling when memory has run out, and getting it back."""

import gc
from weakref import WeakSet

import torch

_trained: WeakSet[torch.nn.Module] = WeakSet()


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an exception of its own."""
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(words in str(error) for words in phrases)


def release_memory() -> None:
    """Call it after the `except` block, whose traceback keeps the failed pass's tensors."""
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def mark_trained(model: torch.nn.Module) -> None:
    _trained.update(model.modules())  # A layer can outlive its model.


def release_trained() -> None:
    """A finished run's weights and moments lie in reference cycles, and Python collects those too seldom."""
    if _trained:
        release_memory()
