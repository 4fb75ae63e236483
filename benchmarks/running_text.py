"""Score a tagger on a CoNLL file: as it was trained, at other window sizes, on single sentences and on running text."""

import re
from itertools import groupby
from pathlib import Path

import cyclopts

import tlkit
from tlkit.data.examples import Example
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tagging.tags import spans

NO_SPACE_BEFORE = re.compile(r"[.,;:!?%)\]]|'s|'S|'re|'ve|'ll|'d|'m|n't|'")
NO_SPACE_AFTER = {"(", "[", "$"}


def joined(sentences: list[Example], between: str) -> tuple[str, set[tuple[int, int, str]]]:
    """A document as people write it, and its entities by character."""
    text, entities = "", set()
    for sentence in sentences:
        places, gap, quotes = [], between if text else "", 0
        for word in sentence.words or []:
            quotes += word == '"'
            closes = word == '"' and quotes % 2 == 0
            text += "" if places and (closes or NO_SPACE_BEFORE.fullmatch(word)) else gap
            places.append((len(text), len(text) + len(word)))
            text += word
            gap = "" if word in NO_SPACE_AFTER or (word == '"' and not closes) else " "
        entities |= {(places[first][0], places[after - 1][1], kind) for kind, first, after in spans(sentence.label)}
    return text, entities


def main(model: str, data: Path) -> None:
    predictor = tlkit.load(model, quiet=True)
    length = predictor.task.tokens.max_length
    ways = {
        "split words": {},
        "half the window": {"max_length": length // 2},
        "twice the window": {"max_length": min(2 * length, predictor.pretrained.length_limit())},
        "single sentences": {"context": "sentence"},
    }
    for name, flags in ways.items():
        print(f"{name}: F1 {tlkit.evaluate(model=model, data=data, quiet=True, **flags)['f1']:.4f}", flush=True)
    documents = [
        list(group) for _, group in groupby(Reader(kinds.ENTITIES).read(data, labels=True), lambda x: x.document)
    ]
    for name, between in (("a sentence on each line", "\n"), ("each document on one line", " ")):
        texts, gold = zip(*(joined(sentences, between) for sentences in documents), strict=True)
        found = [
            {(x["start"], x["end"], x["label"]) for x in result["entities"]} for result in predictor.predict(texts)
        ]
        right = sum(len(ours & theirs) for ours, theirs in zip(found, gold, strict=True))
        print(f"{name}: F1 {2 * right / sum(map(len, [*found, *gold])):.4f}", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
