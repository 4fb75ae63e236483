"""New sentences from a few: a name gives way to another of its type, and a token to one that the model finds near."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from tlkit.data.tagging.tags import Span
from tlkit.data.text.tokens import SPACES, Tokens
from tlkit.data.text.windows import Window, separated

SWAPPED = 0.5  # the share of names that give way to another
CHANGED_INSIDE, CHANGED_OUTSIDE = 0.3, 0.1  # that of tokens, in names and around them
NEIGHBOURS, MOST_CHANGED = 10, 3000  # for each token, and the most tokens that get any
LONGEST_WORD = 8  # tokens; more after a window's last word are only its context


class Mention(NamedTuple):
    ids: np.ndarray
    starts: np.ndarray  # of its words, among those
    targets: np.ndarray  # a row for each word


class Swapping:
    """`entities` finds the outermost entities in a window's targets, given as a row for each word."""

    def __init__(self, tokens: Tokens, entities: Callable[[np.ndarray], list[Span]]) -> None:
        self._tokens, self._entities = tokens, entities
        self._closing = tokens.max_length - tokens.capacity() - tokens.offset
        self.known, self.listed = defaultdict[str, list[Mention]](list), defaultdict[str, list[Mention]](list)
        self._near: dict[int, np.ndarray] = {}

    def _mentions(self, window: Window) -> Iterator[tuple[Span, int, int, np.ndarray]]:
        """Yield each entity with its first token, the one after its last, and its targets."""
        targets = np.asarray(window.targets).reshape(len(window.positions), -1)
        edges = np.append(window.positions, len(window.ids) - self._closing)
        for span in self._entities(targets):
            if span.end < len(targets) or edges[-1] - edges[-2] <= LONGEST_WORD:
                yield span, edges[span.start], edges[span.end], targets[span.start : span.end]

    def learn(self, windows: Iterable[Window], table: Any) -> None:
        """Take the names of the training windows, and find near tokens in the model's `table` of token vectors."""
        seen, inside, outside = set[tuple[str, bytes]](), set[int](), set[int]()
        for window in windows:
            is_named = np.zeros(len(window.ids), bool)
            for span, first, after, targets in self._mentions(window):
                is_named[first:after], ids = True, window.ids[first:after]
                if (span.type, ids.tobytes()) not in seen:
                    seen.add((span.type, ids.tobytes()))
                    self.known[span.type].append(Mention(ids, window.positions[span.start : span.end] - first, targets))
            inside.update(window.ids[is_named].tolist())
            outside.update(window.ids[~is_named].tolist())
        if len(inside ^ outside) <= MOST_CHANGED:
            self._find_near(inside, outside, table)

    def _find_near(self, inside: set[int], outside: set[int], table: Any) -> None:
        """A token's neighbours are spelled as it is, and have not been seen on the other side of a name's edge."""
        import torch

        tokenizer = self._tokens.tokenizer
        names = tokenizer.convert_ids_to_tokens(list(range(min(len(tokenizer), len(table)))))
        special = set(tokenizer.all_special_ids)
        shapes = np.array([-1 if at in special else _shape(name or "") for at, name in enumerate(names)])
        vectors = table.detach()[: len(names)].float().cpu()
        vectors = torch.nn.functional.normalize(vectors - vectors.mean(0))
        for own, others in ((inside - outside, outside), (outside - inside, inside)):
            for shape in {shapes[id] for id in own} - {-1}:
                asking, pool = sorted(x for x in own if shapes[x] == shape), np.flatnonzero(shapes == shape)
                pool = np.setdiff1d(pool, list(others))
                for some in np.array_split(asking, 1 + len(asking) // 256):
                    nearest = (vectors[some] @ vectors[pool].T).topk(min(NEIGHBOURS + 1, len(pool))).indices
                    self._near |= zip(some.tolist(), pool[nearest.numpy()], strict=True)

    def knowing(self, names: Mapping[str, list[Mention]]) -> "Swapping":
        """Return a copy that swaps in these names, and not those of the training windows."""
        other = copy(self)
        other.known = defaultdict(list, names)
        return other

    def __call__(self, window: Window, key: tuple[int, ...]) -> Window:
        random = np.random.default_rng([*key, 1])
        parts = [self._swapped(part, random) for part in separated([window])]
        if window.segments is None:
            return parts[0]
        sizes = np.array([len(part.ids) for part in parts])
        positions = np.concatenate([x.positions + at for x, at in zip(parts, sizes.cumsum() - sizes, strict=True)])
        targets = np.concatenate([np.asarray(part.targets) for part in parts])
        return Window(np.concatenate([part.ids for part in parts]), positions, targets, segments=sizes)

    def _swapped(self, window: Window, random: np.random.Generator) -> Window:
        ids, positions = window.ids, window.positions
        targets, chances = np.asarray(window.targets).reshape(len(positions), -1), np.full(len(ids), CHANGED_OUTSIDE)
        for span, first, after, _ in reversed(list(self._mentions(window))):
            chances[first:after] = CHANGED_INSIDE
            sources = [own for own in (self.known.get(span.type), self.listed.get(span.type)) if own]
            if not sources or random.random() >= SWAPPED:
                continue
            other = (source := sources[random.integers(len(sources))])[random.integers(len(source))]
            if (growth := len(other.ids) - (after - first)) <= max(0, self._tokens.max_length - len(ids)):
                ids = np.concatenate([ids[:first], other.ids, ids[after:]])
                chances = np.concatenate([chances[:first], np.full(len(other.ids), CHANGED_INSIDE), chances[after:]])
                positions = np.concatenate(
                    [positions[: span.start], first + other.starts, positions[span.end :] + growth]
                )
                targets = np.concatenate([targets[: span.start], other.targets, targets[span.end :]])
        ids = ids.copy()
        for at in np.flatnonzero(random.random(len(ids)) < chances):
            ids[at] = near[random.integers(len(near))] if (near := self._near.get(ids[at])) is not None else ids[at]
        return Window(ids, positions, targets.ravel())


def _shape(token: str) -> int:
    """Number the ways in which a token can be spelled: whether it begins a word, and its case. -1 is no word."""
    bare = token.removeprefix("##").lstrip(SPACES)
    if not bare.isalnum():
        return -1
    return 4 * (bare != token) + (3 if bare.isdecimal() else 2 if bare[1:].isupper() else bare[:1].isupper())
