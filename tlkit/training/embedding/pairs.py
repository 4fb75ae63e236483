"""The windows and the objective of labelled data."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from tlkit.console import say
from tlkit.data.examples import Example, Split, chunks
from tlkit.data.retrieval.documents import text_id
from tlkit.data.retrieval.judged import Judged, judged_as
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError
from tlkit.features.search.bm25 import Bm25
from tlkit.features.search.ranking import HYBRID, rank
from tlkit.features.search.vectors import Spooled
from tlkit.training.embedding.objectives import DOCUMENT, InBatch, Ordered

SMALLEST_CUT = 32
# The documents that rank highest are often right answers that nobody has judged, so mining passes over them.
MINED_RANKS = slice(3, 30)

Reading = Callable[[Any, Iterable[Example], int], Iterator[np.ndarray]]  # vectors of the starting model


def vector_sizes(width: int, matryoshka: bool) -> list[int]:
    halves = (2**power for power in range(width.bit_length(), 0, -1))
    return [width, *(size for size in halves if matryoshka and min(SMALLEST_CUT, width / 4) <= size < width)]


def encoded(reader: Any, texts: Iterable[str]) -> Iterator[list[Window]]:
    for chunk in chunks(map(Example, texts)):
        yield from reader.encode(chunk, training=False)


def _firsts(task: Any, texts: Iterable[str]) -> Iterator[Window]:
    """Yield the first window of each query."""
    return (replace(windows[0], truncated=len(windows) > 1) for windows in encoded(task.queries, texts))


def of_scored_pairs(task: Any, train: Split, sizes: list[int]) -> tuple[WindowStore, Ordered]:
    firsts = enumerate(_firsts(task, (pair.text for pair in train)))
    seconds = WindowStore.of([window] for window in _firsts(task, (str(pair.pair) for pair in train)))
    objective = Ordered(sizes, seconds, np.array([pair.label for pair in train]))
    return WindowStore.of([replace(window, targets=np.array([at]))] for at, window in firsts), objective


def _near_documents(task: Any, train: Judged, queries: list[Example], count: int, read: Reading) -> list[np.ndarray]:
    say("Finding near documents to train against (--mine-negatives).")
    documents = Spooled(read(task.passages, train.documents, count))
    vectors, texts = np.concatenate(list(read(task.queries, queries, len(queries)))), [x.text for x in queries]
    return [x[HYBRID].documents for x in rank(texts, vectors, documents, Bm25.of(train.documents), 100, [HYBRID])]


def of_judged(task: Any, train: Judged, sizes: list[int], mined: int, read: Reading) -> tuple[WindowStore, InBatch]:
    queries, members, numbers, groups = list(train), defaultdict[str, list[int]](list), dict[str, int](), list[int]()
    keys, count = dict[str, set[int]](), 0  # the groups of each text
    for count, document in enumerate(train.documents, 1):
        key = text_id(document.text)
        groups.append(numbers.setdefault(judged_as(document) if train.has_classes else key, len(numbers)))
        keys.setdefault(key, set()).add(groups[-1])
        members[judged_as(document)] += [count - 1] * bool(document.text.strip())
    if train.has_classes:  # Query i is document i.
        queries = [replace(x, label={x.label: 1}) for x in train.documents]
    right = [[] if train.has_classes else [at for x, y in q.label.items() if y for at in members[x]] for q in queries]
    alike = _alike(queries, right, groups, keys)
    wrong = [[at for name, grade in query.label.items() if not grade for at in members[name]] for query in queries]
    near = _near_documents(task, train, queries, count, read) if mined else [np.zeros(0, int)] * len(queries)
    pools = [[at for at in found.tolist() if groups[at] not in own] for found, own in zip(near, alike, strict=True)]
    pools = [pool[MINED_RANKS] or pool for pool in pools]
    used = np.arange(count) if train.has_classes else np.unique([at for x in (*right, *wrong, *pools) for at in x])
    is_used, starts = np.isin(np.arange(count), used), [0]

    def passages() -> Iterator[list[Window]]:
        reader = task.queries if train.has_classes else task.passages  # Texts of one kind get one prompt.
        for windows in encoded(reader, (x.text if is_used[at] else "" for at, x in enumerate(train.documents))):
            yield (windows := windows[:1] if train.has_classes else windows)
            starts.append(starts[-1] + len(windows))

    mates = {name: np.array(own) for name, own in members.items()}
    classmates = [mates[next(iter(query.label))] for query in queries] if train.has_classes else []
    answers = [[DOCUMENT] * (len(own) > 1) for own in classmates] if train.has_classes else right
    if not any(answers):
        raise TlkitError(f"No text of {train.name} has another that belongs with it. Check --label-column.")
    rivals = {groups[at] for at in used}
    if all(rivals <= own for own in alike):
        raise TlkitError(
            f"Every text of {train.name} belongs with every other, so there is nothing to tell apart. Add rows with "
            "other answers or classes, or a column `negative`."
        )
    store = WindowStore.of(
        [replace(window, targets=np.array([at, answer])) for answer in answers[at]]
        for at, window in enumerate(_firsts(task, (query.text for query in queries)))
    )
    cells = np.array([(at, group) for at, own in enumerate(alike) for group in own]).T
    matrix = sparse.csr_array((np.ones(cells.shape[1], np.int8), cells), shape=(len(queries), len(numbers)))
    given, drawn = ([np.array(own, int) for own in lists] for lists in (wrong, pools))
    stored = WindowStore.of(passages())
    return store, InBatch(sizes, stored, np.array(starts), np.array(groups), matrix, given, drawn, mined, classmates)


def _alike(
    queries: list[Example], right: list[list[int]], groups: list[int], keys: dict[str, set[int]]
) -> list[set[int]]:
    """Return for each query the groups of its answers, of its own text, and of the queries that it answers."""
    own = [keys.get(text_id(query.text), set()) for query in queries]
    asking = defaultdict[int, set[int]](set)
    for answers, itself in zip(right, own, strict=True):
        for at in answers if itself else ():
            asking[groups[at]] |= itself
    return [
        itself.union((groups[at] for at in answers), *(asking.get(group, ()) for group in itself))
        for answers, itself in zip(right, own, strict=True)
    ]
