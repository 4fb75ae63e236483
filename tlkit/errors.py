"""The one exception for mistakes that a user can mend, and phrases for its messages."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class TlkitError(ValueError):
    """A mistake in input or settings. The command line prints its message alone and exits with 2."""


def quoted(value: object, limit: int = 60) -> str:
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)[: limit + 1])
    return f'"{text}"' if len(text) <= limit else f'"{text[:limit]}..."'


def listing(values: Iterable[object], limit: int = 12) -> str:
    names = [quoted(value) for value in values]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return (", ".join(names[:limit]) or "none") + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to a message, or nothing where no choice is close."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[nearest[0]])}?" if nearest else ""


def first_line(error: BaseException) -> str:
    """Return the gist of a library's message, which often runs on for a page."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal, reorder a line or fail to encode. Breaks and tabs stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
