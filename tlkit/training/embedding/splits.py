"""What an embedder is trained on and scored on."""

from dataclasses import replace
from typing import Any

import numpy as np

from tlkit.config.fields import are_paths
from tlkit.console import say, warn
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.retrieval.collection import Collection, splits_of
from tlkit.data.retrieval.documents import text_id
from tlkit.data.retrieval.judged import Judged
from tlkit.data.splits.finding import Splits, one_split
from tlkit.data.splits.holdout import SHARE, TooFewToHoldOut, hold_out
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.several import named_sets
from tlkit.data.text.sentences import sentences_of
from tlkit.errors import TlkitError

MOST_HELD_OUT = 1000  # rows
MOST_DEV_DOCUMENTS = 3000  # among which held-out queries are asked
MOST_DOCUMENTS = 20_000  # that are learned from with no labels
MOST_SENTENCES, LEAST_WORDS = 500, 4  # that stand in for queries, and in each of them


def read_sets(settings: Any, kind: LabelKind) -> tuple[dict[str, Split], Split | None]:
    """Return the labelled sets that the settings name, and any corpus."""
    named = {name: getattr(settings, f"{name}_split") for name in ("train", "dev", "test")}
    wanted = [name for name in named if name != "dev" or not settings.has_no_dev]
    if settings.data is None:
        given = {name: splits_of(x) for name in wanted if (x := getattr(settings, name)) is not None}
        sources = {name: one_split(x, named[name] or name, settings.config) for name, x in given.items()}
    else:
        splits = Splits(splits_of(settings.data), settings.config)
        found = {name: splits.require(named[name]) if named[name] else splits.get(name) for name in wanted}
        sources = {name: source for name, source in found.items() if source is not None} or {
            "train": splits.require("train")
        }
        taken = [x for name, x in sources.items() if named[name]]  # --train-split test leaves no test set.
        sources = {name: x for name, x in sources.items() if named[name] or not any(x is other for other in taken)}
    tests = named_sets(sources.pop("test"), "test", settings.config, kind) if "test" in sources else {}
    sources |= {f"test_{name}".removesuffix("_"): source for name, source in tests.items()}
    collection = Collection(settings, *(y for x in sources.values() for y in (x if are_paths(x) else [x])))
    return {name: collection.read(source, name) for name, source in sources.items()}, collection.corpus


def with_held_out(train: Split, seen: Seen) -> dict[str, Split]:
    """Return train and dev, or train alone if it is too small."""
    has_classes, count = isinstance(train, Judged) and train.has_classes, sum(1 for _ in train)
    try:
        rest, dev = hold_out(train, _classes if has_classes else _nothing, min(SHARE, MOST_HELD_OUT / count), seen)
    except TooFewToHoldOut as error:
        warn(f"Nothing is scored on dev. {error}")
        return {"train": train}
    say(f"No dev data: holding out {sum(1 for _ in dev):,} of the {count:,} rows of train.")
    if has_classes and isinstance(rest, Judged) and isinstance(dev, Judged):  # A text of dev is no answer either.
        held = {query.id for query in dev}
        kept = [document for document in rest.documents if document.id not in held]
        documents = replace(rest.documents, read=lambda: kept)
        rest, dev = replace(rest, documents=documents), replace(dev, documents=documents)
    return {"train": rest, "dev": dev.among_at_most(MOST_DEV_DOCUMENTS) if isinstance(dev, Judged) else dev}


def _classes(query: Example) -> list[str]:
    return list(query.label)


def _nothing(query: Example) -> list[str]:
    return []


def distinct_documents(corpus: Split) -> Split:
    """Return the documents to learn from. Of a large corpus, they are those whose hashes come first."""
    kept: dict[str, Example] = {}
    for document in (document for document in corpus if document.text.strip()):
        kept.setdefault(id := text_id(document.text), Example(document.text, id=id, where=document.where))
        if len(kept) >= 2 * MOST_DOCUMENTS:
            kept = {id: kept[id] for id in sorted(kept)[:MOST_DOCUMENTS]}
    if len(documents := [kept[id] for id in sorted(kept)[:MOST_DOCUMENTS]]) < 2:
        raise TlkitError(
            f"{corpus.name} has fewer than two distinct documents. If it is one long text, divide it with --unit line "
            "or --unit paragraph."
        )
    return Split(corpus.name, lambda: documents, corpus.description, left_out=corpus.left_out)


def with_held_out_sentences(corpus: Split) -> dict[str, Split]:
    """Take a sentence out of some documents, to be the query for the rest. Train holds none of those sentences.

    A document of one sentence gives its first words, where no other has more.
    """
    documents, random = list(corpus), np.random.default_rng(0)
    most, queries = min(MOST_SENTENCES, len(documents) // 2), dict[str, Example]()
    for divide in (sentences_of, _halves):
        for document in (documents[at] for at in random.permutation(len(documents))):
            if len(queries) == most:
                break
            parts = divide(document.text)
            fit = [
                x
                for x in parts
                if len(x.split()) >= LEAST_WORDS or divide is _halves or len(x) > 12 > x.count(" ") == 0
            ]
            if fit and len(set(parts)) > 1 and (text := fit[random.integers(len(fit))]) not in queries:
                queries[text] = Example(text, label={document.id: 1}, id=text_id(text), where=document.where)
        if 5 * len(queries) >= most and queries:
            break
        queries.clear()
    if not queries:
        raise TlkitError(f"The texts of {corpus.name} are single words, of which none can be held out. Give --train.")
    asked = {id: text for text, query in queries.items() for id in query.label}

    def without_queries(document: Example) -> Example:
        parts = divide(document.text)
        kept = [x for x in parts if x != asked.get(document.id) and (divide is _halves or x not in queries)]
        return document if len(kept) == len(parts) else replace(document, text=" ".join(kept))

    rest = [document for document in map(without_queries, documents) if document.text.strip()]
    train, held = replace(corpus, read=lambda: rest), list(queries.values())
    dev = Judged(corpus.name, lambda: held, "sentences held out as queries", documents=train, stands_in=True)
    return {"train": train, "dev": dev.among_at_most(MOST_DEV_DOCUMENTS)}


def _halves(text: str) -> list[str]:
    units, space = (text.split(), " ") if len(text.split()) > 1 or text.isascii() else (list(text), "")
    return [space.join(part) for part in (units[: len(units) // 2], units[len(units) // 2 :]) if part]
