"""Splitting raw text into words."""

import regex

from tlkit.data.examples import Example

_RUN = r"(?:(?![\p{Han}\p{Hiragana}])[\p{L}\p{N}][\p{M}\u200c\u200d]*)+"
_CLITIC = r"(?i:s|re|ve|ll|d|m)\b"
_WORD = regex.compile(
    rf"""
    (?:\p{{Lu}}\.){{2,}}                 # U.S.
    | (?<=\w)['\u2019]{_CLITIC}          # the 's of Omar's
    | {_RUN}(?:(?: [-&_] | ['\u2019](?!{_CLITIC}) | (?<=\d)[.,:/](?=\d) ){_RUN})*  # O'Neil, well-known, 3.5
    | (?=\S)\X                           # any other visible character, with its accents and joiners
    """,
    regex.VERBOSE,
)


def word_spans(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in _WORD.finditer(text)]


def words_of(example: Example) -> list[str]:
    return example.words if example.words is not None else _WORD.findall(example.text)
