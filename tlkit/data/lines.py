"""Text files, line by line."""

from collections.abc import Iterator
from pathlib import Path

from tlkit.data.examples import Example
from tlkit.errors import TlkitError


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Each line, ending in one line feed (but perhaps the last), with no byte order mark."""
    try:
        with path.open(encoding=encoding) as file:
            for line in file:
                yield line.removeprefix("\ufeff")  # on any line: files get concatenated
    except UnicodeError as error:
        raise TlkitError(
            f"{path} is not {encoding} text. Name its encoding with --encoding (files from Windows are "
            "often cp1252 or utf-16), or save it as UTF-8."
        ) from error
    except OSError as error:
        raise TlkitError(f"Can't read {path}: {error.strerror}.") from error


def read_text(path: Path, encoding: str) -> Iterator[Example]:
    """An example for each line up to the last that has text, so that example i is line i + 1."""
    given = document = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        document += given > 0 and number > given + 1
        for blank in range(given + 1, number):
            yield Example(document=document, where=f"{path} line {blank}")
        yield Example(line.removesuffix("\n"), document=document, where=f"{path} line {number}")
        given = number
