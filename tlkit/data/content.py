"""Knowing a split by its content, so that work which was done on it once can be found again."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

MOST_KEPT_FILES, MOST_KEPT_BYTES = 4, 2 * 10**6


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class Content:
    """A split's `read`, which also knows all that decides its examples.

    `sources` are files or other contents, and `how` is the rest, as values whose repr tells them apart. With no
    sources, the examples themselves are read. A split that is given another `read` is thus no longer known.
    """

    def __init__(
        self, read: Callable[[], Iterable[Any]], sources: Sequence["Path | Content"], how: Any, *, keeps: bool = False
    ) -> None:
        """With `keeps`, the examples of a few small files stay in memory, as training reads them a dozen times."""
        self._read, self._sources, self._how = read, sources, how
        self._stamps = {source: _stamp(source) for source in sources if isinstance(source, Path)}
        self._contents = [source for source in sources if isinstance(source, Content)]
        self._keeps = keeps and 0 < len(self._stamps) <= MOST_KEPT_FILES and self.size <= MOST_KEPT_BYTES
        self._kept: list[Any] | None = None

    def __call__(self) -> Iterable[Any]:
        if self._kept is not None and self.is_unchanged():
            return iter(self._kept)
        return self._keeping() if self._keeps else self._read()

    def _keeping(self) -> Iterator[Any]:
        examples = []
        for example in self._read():
            examples.append(example)
            yield example
        self._kept = examples

    @cached_property
    def _digest_and_size(self) -> tuple[str, int]:
        hasher, size = hashlib.sha256(ascii(self._how).encode()), 0
        for source in self._sources:
            if isinstance(source, Content):
                hasher.update(source.key.encode())
                continue
            with source.open("rb") as file:
                hasher.update(ascii(str(source)).encode() + hashlib.file_digest(file, "sha256").digest())
        for example in () if self._sources else self._read():
            hasher.update(ascii(example).encode())
            size += len(example.text) + len(example.pair or "")
        return hasher.hexdigest(), size

    @property
    def key(self) -> str:
        return self._digest_and_size[0]

    @property
    def size(self) -> int:
        """The bytes of its files, or the characters of its text where it has none."""
        files = sum(size for size, _ in self._stamps.values())
        return files + sum(content.size for content in self._contents) if self._sources else self._digest_and_size[1]

    def is_unchanged(self) -> bool:
        """Tell whether no file has been written to since this was made."""
        same = all(path.exists() and _stamp(path) == stamp for path, stamp in self._stamps.items())
        return same and all(content.is_unchanged() for content in self._contents)


def derived(read: Callable[[], Iterable[Any]], sources: Sequence[Any], *how: Any) -> Callable[[], Iterable[Any]]:
    """Return `read` as a content if each of the `sources`, which are other splits' `read`, is one."""
    return Content(read, sources, how) if sources and all(isinstance(x, Content) for x in sources) else read
