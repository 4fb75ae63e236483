"""Where sentences and paragraphs begin among the words of a text."""

import re

STOPS = {".", "!", "?", "\u0964", "\u061f"}
UNSPACED_STOPS = {"\u3002", "\uff01", "\uff1f"}
CLOSERS = set("\"')]\u2019\u201d\u00bb\u300d")
BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
BOUNDARY = re.compile(rf"(?<=[{''.join(STOPS)}])(?<!\b\w\.)\s+|(?<=[{''.join(UNSPACED_STOPS)}])|{BLANK_LINE.pattern}")


def paragraph_starts(text: str, words: list[tuple[int, int]]) -> list[int]:
    return [at for at in range(len(words)) if not at or BLANK_LINE.search(text, words[at - 1][1], words[at][0])]


def line_starts(text: str, words: list[tuple[int, int]]) -> list[int]:
    """List the words that begin both a line and a sentence."""
    return [at for at in sentence_starts(text, words) if not at or "\n" in text[words[at - 1][1] : words[at][0]]]


def sentence_starts(text: str, words: list[tuple[int, int]]) -> list[int]:
    """List the words that begin a sentence. A line break ends one too, unless its line is as full as wrapped text."""
    starts, stop = [0] if words else [], ""
    full = 2 / 3 * max(map(len, text.split("\n")))
    line_start = previous_end = 0
    for at, (start, end) in enumerate(words):
        word, gap = text[start:end], text[previous_end:start]
        closes = word in CLOSERS and (not gap or at == len(words) - 1)
        ended = stop in UNSPACED_STOPS or (stop and gap and not word[:1].islower())
        broken = "\n" in gap and (gap.count("\n") > 1 or previous_end - line_start < full)
        if at and (broken or (ended and not closes and word not in STOPS | UNSPACED_STOPS)):
            starts.append(at)
        if not closes:
            stop = word if word in STOPS or word in UNSPACED_STOPS else ""
        line_start, previous_end = start if "\n" in gap else line_start, end
    return starts


def sentences_of(text: str) -> list[str]:
    """Divide a text at its stops, whatever the case of what follows, as some corpora are all in lower case."""
    return [sentence for part in BOUNDARY.split(text) if (sentence := part.strip())]
