"""Static word vectors in the text format of GloVe, word2vec and fastText: a word and its numbers on each line."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from tlkit.data.formats.lines import no_file, read_lines
from tlkit.errors import TlkitError, quoted

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GAP = re.compile(r"[ \t]+")  # a word may be, or hold, a no-break space


def read_vectors(path: Path, words: Collection[str]) -> dict[str, np.ndarray]:
    """Return the vectors of those `words` that the file has, as they are or else in lower case."""
    if not path.is_file():
        raise no_file(path)
    wanted, width = {*words, *map(str.lower, words)}, 0
    vectors: dict[str, np.ndarray] = {}
    for number, line in enumerate(read_lines(path, "utf-8", advice="Save it as UTF-8 text."), 1):
        line, where = line.strip(" \t\n"), f"{path} line {number}"
        if not line or (not width and re.fullmatch(r"\d+[ \t]+\d+", line)):  # word2vec begins with its sizes
            continue
        if width and _GAP.split(line, 1)[0] not in wanted:
            continue
        cells = _GAP.split(line)
        numbers = next((at for at, cell in enumerate(cells[:0:-1]) if not _NUMBER.fullmatch(cell)), len(cells) - 1)
        width = width or numbers * (numbers == len(cells) - 1)
        if not width or numbers < width or (numbers > width and numbers == len(cells) - 1):
            raise TlkitError(
                f"{where}: expected a word and {width or 'its'} numbers such as -0.25, with spaces between them, "
                f"not {quoted(line)}, which ends in {numbers}."
            )
        values = np.array(cells[-width:], dtype=np.float64)
        if np.abs(values).max() > np.finfo(np.float16).max:
            raise TlkitError(f"{where}: {np.abs(values).max():g} is too large for a word vector.")
        vectors.setdefault(" ".join(cells[:-width]), values.astype(np.float32))
    known = {word: vectors[form] for word in words for form in (word.lower(), word) if form in vectors}
    if not known:
        raise TlkitError(f"{path} has a vector for none of the data's words.")
    return known
