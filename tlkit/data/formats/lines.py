"""Text files, plain or gzipped, line by line."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TextIO

from tlkit.data import limits
from tlkit.data.examples import Example
from tlkit.errors import TlkitError, suggestion

NAME_THE_ENCODING = (
    "Name its encoding with --encoding (files from Windows are often cp1252 or utf-16), or save it as UTF-8."
)


def no_file(path: Path) -> TlkitError:
    if path.is_dir():
        return TlkitError(f"{path} is a folder, and a file is needed here.")
    if path.exists():
        return TlkitError(f"{path} is a pipe or a device, which can't be read twice. Save it to a file.")
    siblings = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    return TlkitError(f"{path} does not exist.{suggestion(path.name, siblings)}")


@contextmanager
def open_text(
    path: Path, encoding: str, advice: str = NAME_THE_ENCODING, newline: str | None = None
) -> Iterator[TextIO]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding=encoding, newline=newline
        ) as file:
            yield file
    except UnicodeError as error:
        raise TlkitError(f"{path} is not {encoding} text. {advice}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TlkitError(f"{path} is not a whole gzip file ({error}). Copy or compress it again.") from error
    except OSError as error:
        raise TlkitError(f"Can't read {path}: {error.strerror}.") from error


def read_lines(path: Path, encoding: str, advice: str = NAME_THE_ENCODING) -> Iterator[str]:
    """Yield each line, ending in one line feed (but perhaps the last), with no byte order mark."""
    with open_text(path, encoding, advice) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.RECORD_CHARACTERS + 1), ""), 1):
            if len(line) > limits.RECORD_CHARACTERS:
                raise limits.record_too_long(f"{path} line {number}")
            if "\0" in line:
                _check_nuls(line, f"{path} line {number}", advice)
            yield line.removeprefix("\ufeff")  # on any line: files get concatenated


def _check_nuls(text: str, where: str, advice: str) -> None:
    """Refuse binary data, a file that a crash has filled with zeros, and UTF-16. A stray NUL is let through."""
    if text.count("\0") > max(1, len(text) / 50):
        raise TlkitError(
            f"{where} is full of NUL characters, so it is damaged or is no text in this encoding. {advice}"
        )


def read_whole(path: Path, encoding: str) -> str:
    """Return a file's text with its own line ends, so that offsets into it hold for the file."""
    with open_text(path, encoding, newline="") as file:
        text = file.read(limits.RECORD_CHARACTERS + 1)
    if len(text) > limits.RECORD_CHARACTERS:
        raise limits.record_too_long(str(path))
    _check_nuls(text, str(path), NAME_THE_ENCODING)
    return text


def first_line(path: Path, encoding: str) -> str:
    return next((line for line in read_lines(path, encoding) if line.strip()), "")


def read_text(path: Path, encoding: str, *, documents: bool) -> Iterator[Example]:
    """Return an example for each line up to the last that has text, so that example i is line i + 1.

    With `documents`, blank lines separate them.
    """
    given = document = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip():
            continue
        document += given > 0 and number > given + 1
        for blank in range(given + 1, number):
            yield Example(where=f"{path} line {blank}")
        yield Example(line.removesuffix("\n"), document=document if documents else None, where=f"{path} line {number}")
        given = number


def read_paragraphs(path: Path, encoding: str) -> Iterator[Example]:
    for has_text, group in groupby(enumerate(read_lines(path, encoding), 1), key=lambda item: bool(item[1].strip())):
        if not has_text:
            continue
        lines, size, where = [], 0, ""
        for number, line in group:
            where = where or f"{path} line {number}"
            lines.append(line)
            if (size := size + len(line)) > limits.RECORD_CHARACTERS:
                raise limits.record_too_long(where)
        yield Example("".join(lines).removesuffix("\n"), where=where)
