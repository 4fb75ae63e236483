"""Learning how a corpus splits its words, so that raw text is later split in the same way."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import regex

from tlkit.data.cache import remembered
from tlkit.data.examples import Example, joined_places
from tlkit.data.text.abbreviations import KNOWN, USUAL
from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.words import CLITIC, JOINERS, NOT, QUOTE, SCRIPTS, UNSPACED, Splitter, script_of

ONE_CHARACTER = regex.compile(r"\X")
NEARLY_ALL = 0.98
_EVIDENCE = regex.compile(
    rf"""(?P<hyphenated>\p{{L}}+-\p{{L}}+) | (?P<clitic>{QUOTE}{CLITIC}) | (?P<with_clitic>\S+{QUOTE}{CLITIC})
    | (?P<negation>{NOT}) | (?P<negated>\w+{NOT}) | (?P<handle>[@#]\w+)
    | (?P<currency>\p{{Lu}}{{1,3}}\p{{Sc}}) | (?P<initialled>\p{{Lu}}\.\p{{L}}{{2,}})""".replace("#", r"\#"),
    regex.VERBOSE,
)


@remembered
def learn_splitter(examples: Iterable[Example]) -> Splitter:
    """Return the way in which these examples' words were split. Where they show nothing, the default stands."""
    seen: Counter[str] = Counter()
    dotted: Counter[str] = Counter()  # times with its full stop, less times with the stop as a word of its own
    for example in examples:
        words = Splitter().words(example)
        text = " ".join(words)
        seen["examples"] += 1
        seen["several"] += len(sentence_starts(text, joined_places(words))) > 1
        if example.words is None or text != example.text:  # raw text, which the default split
            continue
        for word, after in zip(words, [*words[1:], ""], strict=False):
            if name := script_of(word[:1]):
                seen[name] += 1
                seen[f"one {name}"] += bool(ONE_CHARACTER.fullmatch(word))
            if word.isalpha():
                if after == "." and (f"{word}." in dotted or f"{word}." in USUAL):
                    dotted[f"{word}."] -= 1
            elif word in KNOWN:
                dotted[word] += 1
            elif match := _EVIDENCE.fullmatch(word):
                seen[match.lastgroup or ""] += 1
            elif after.isalpha() and word in ("-", "@", "#"):
                seen["hyphen" if word == "-" else "sign"] += 1
            elif word in ("'", "\u2019") and regex.fullmatch(CLITIC, after):
                seen["quote"] += 1
    clitics: dict[Any, int] = {"split": seen["clitic"], "keep": seen["with_clitic"], "apart": seen["quote"]}
    abbreviations = {word for word in USUAL if dotted[word] >= 0} | {x for x, n in dotted.items() if n > 1}
    return Splitter(
        # A dash stands alone in every corpus, so hyphens are split only where few words hold one.
        hyphens="split" if seen["hyphen"] > 3 * seen["hyphenated"] else "keep",
        clitics=max(clitics, key=clitics.__getitem__),
        negation="split" if seen["negation"] > seen["negated"] else "keep",
        handles="keep" if seen["handle"] > seen["sign"] else "split",
        currencies="keep" if seen["currency"] > 1 else "split",
        initials="keep" if seen["initialled"] > 1 else "split",
        abbreviations=tuple(sorted(abbreviations)),
        sentences=seen["several"] <= seen["examples"] / 10,
        scripts=tuple(name for name in SCRIPTS[2:] if seen[f"one {name}"] > NEARLY_ALL * seen[name]),
    )


@remembered
def fitted_to_spans(
    splitter: Splitter, examples: Iterable[Example], marked: Callable[[Example], list[tuple[int, int]]]
) -> Splitter:
    """Return `splitter` made as fine as it must be for a word to end wherever a `marked` span of raw text does."""
    scripts, dividers, lines, usual = set[str](), set[str](), True, Splitter()
    for example in examples:
        if not (spans := marked(example)):
            continue
        text = example.text
        lines = lines and not any("\n" in text[start:end] for start, end in spans)
        scripts.update(name for name in map(script_of, set(text)) if name in UNSPACED)
        bounds = {edge for place in usual.word_spans(text) for edge in place}
        for edge in {edge for span in spans for edge in span} - bounds:
            around = text[edge - 1 : edge + 1]
            scripts.update(filter(None, map(script_of, around)))
            dividers.update(set(around) & set(JOINERS))
    fitted = replace(splitter, lines=lines, dividers="".join(sorted(dividers)))
    return replace(fitted, scripts=tuple(x for x in SCRIPTS if x in scripts), glued=True) if scripts else fitted
