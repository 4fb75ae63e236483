"""Directed, typed relations between the entities of a text.

Each pair has a window of its own, in which the two are marked. Its classes are no relation, and each label forward and
backward. A class's logit is the sum of what the two entities' tokens say for it, so the head reads each token alone.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tlkit.config.fields import OptionalModelName, Settings
from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.relations import UNTYPED, entity_key
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.objectives import Objective
from tlkit.errors import TlkitError
from tlkit.features.pooling import pool_array, pool_groups
from tlkit.labels import match_names, sorted_labels
from tlkit.metrics.tallies import Item, Row, Tally, entity_scores, label_set_scores, label_tally
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.parts.training import Training
from tlkit.tasks.relations.pairs import MarkedText, marks_of
from tlkit.tasks.relations.results import (
    NO_RELATION,
    RelationLabels,
    RelationPredicting,
    RelationReport,
    RelationScoring,
    scored_items,
)

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch

REACHED, MARGIN, LEAST_REACH = 0.99, 1.25, 32  # the share of the training relations, a factor, and tokens
UNRELATED_PAIRS = 100  # Two types that so many training pairs have, none of them related, are not asked about.
RARE = 0.01  # A pair has one relation at most, unless more than this share of the related ones have several.


class TaggerOptions(Settings):
    section = "Relations"
    tagger: OptionalModelName = Field(None, description="A model that finds the entities, in place of the given ones.")


class Pooled(Objective):
    pools = True


class RelationTraining(Training):
    commands = ("finetune", "check", "adapt", "search")
    default_length = 256

    def size(self, train: Split) -> int:
        return sum(max(1, len(example.label)) for example in train)


class Relations(Task):
    """Directed, typed relations between the entities of a text."""

    name = "relations"
    label_kind = kinds.RELATIONS
    head = "entity_pairs"
    best_by = "f1"
    learning_rate = 5e-5
    objective = Pooled()
    PredictOptions = TaggerOptions
    label_space = RelationLabels()
    training = RelationTraining()
    scoring = RelationScoring()
    predicting = RelationPredicting()
    report = RelationReport()

    types: list[str]  # of the entities that it was trained with
    reach: int  # the most tokens between two entities that are asked about
    unrelated: list[list[str]]  # pairs of types
    is_exclusive: bool
    _untrained_types: frozenset[str] = frozenset()  # that a warning has named

    @property
    def outputs(self) -> list[str]:
        classes = ["none", *(f"{way} {label}" for way in ("forward", "backward") for label in self.labels)]
        return [f"{side} {name}" for side in ("first", "second") for name in classes]

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        self.labels = sorted_labels(self.label_space.places(data.train))
        types, gaps, sizes, total = set[str](), list[int](), Counter[bool](), 0
        asked, related = Counter[tuple[str, ...]](), set[tuple[str, ...]]()
        for example in data.train:
            text, links, nearest = MarkedText(example, self.tokens), _links(example), dict[Any, tuple[int, int]]()
            types.update(entity["label"] for entity in text.entities)
            for pair in text.pairs(self.tokens.capacity()):
                keys, both = (
                    tuple(text.keys[at] for at in pair),
                    tuple(sorted(text.entities[at]["label"] for at in pair)),
                )
                asked[both] += 1
                if own := self._classes(links, *keys):
                    related.add(both)
                    sizes[len(own) > 1] += 1
                    nearest.setdefault(frozenset(keys), (text.gap(*pair), len(own)))
            gaps += [gap for gap, count in nearest.values() for _ in range(count)]
            total += len(example.label)
        if not gaps:
            raise TlkitError(f"No relation of {data.train.name} has both its ends in one window. Raise --max-length.")
        self.types, self.is_exclusive = sorted(types), sizes[True] <= RARE * sizes.total()
        self.reach = max(LEAST_REACH, round(MARGIN * np.quantile(gaps, REACHED)))
        self.unrelated = sorted(
            list(both) for both, count in asked.items() if count >= UNRELATED_PAIRS and both not in related
        )
        if missed := total - sum(gap <= self.reach for gap in gaps):
            warn(
                f"{missed:,} of the {total:,} relations of {data.train.name} are not learned, as their ends are too "
                "far apart, are the same or are not in the text. Such relations count as missed."
            )

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("types", "reach", "unrelated", "is_exclusive")}

    def restore(self, record: dict[str, Any]) -> None:
        if "reach" not in record:
            raise TlkitError("This model was not trained by `tlkit finetune relations`.")
        self.types, self.reach, self.unrelated, self.is_exclusive = (
            record[name] for name in ("types", "reach", "unrelated", "is_exclusive")
        )

    def _classes(self, links: dict[tuple[str, str], list[str]], first: str, second: str) -> list[int]:
        ways = enumerate([(first, second), (second, first)])
        return [1 + way * len(self.labels) + self._index[label] for way, ends in ways for label in links.get(ends, ())]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        marks = {(side, kind): marks_of(self.tokens, side, kind) for side in (0, 1) for kind in (*self.types, UNTYPED)}
        encoded, unrelated = [], set(map(tuple, self.unrelated))
        for example in examples:
            text, links, windows = MarkedText(example, self.tokens), _links(example) if training else {}, []
            spelled = match_names({entity["label"] for entity in text.entities}, self.types)
            for pair in text.pairs(self.reach):
                types = [spelled.get(text.entities[at]["label"], UNTYPED) for at in pair]
                if tuple(sorted(types)) in unrelated:
                    continue
                if window := text.window(pair, [marks[side, kind] for side, kind in enumerate(types)]):
                    targets = np.zeros(1 + 2 * len(self.labels), np.int64)
                    targets[self._classes(links, *(text.keys[at] for at in pair)) or 0] = 1
                    windows.append(replace(window, targets=targets) if training else window)
            encoded.append(windows)
        return encoded

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return pool_groups(outputs.float(), batch["groups"], "mean")

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        return pool_array(outputs, np.concatenate([np.asarray(window.groups) for window in windows]), "mean")

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        from torch.nn import functional

        logits = _logits(outputs)
        wanted = targets.view_as(logits).float()
        if self.is_exclusive:
            losses = functional.cross_entropy(logits, wanted / wanted.sum(1, keepdim=True), reduction="none")
        else:
            over_none = logits[:, 1:] - logits[:, :1]
            losses = functional.binary_cross_entropy_with_logits(over_none, wanted[:, 1:], reduction="none").sum(1)
        return losses.repeat_interleave(2)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        from scipy.special import expit, softmax

        entities = [{"text": example.text[x["start"] : x["end"]]} | x for x in example.entities or ()]
        keys, best, sureness = list(map(entity_key, entities)), dict[tuple[str, str, str], dict[str, Any]](), 1.0
        for window, rows in zip(windows, outputs, strict=True):
            logits = _logits(rows)[0].astype(np.float64)
            scores = softmax(logits) if self.is_exclusive else expit(logits - logits[0])
            chosen = [scores.argmax()] if self.is_exclusive else np.flatnonzero(scores > 0.5)
            sureness = min(sureness, scores.max() if self.is_exclusive else np.maximum(scores, 1 - scores)[1:].min())
            for number in (number for number in chosen if number and scores[number] >= self._min_score):
                way, label = divmod(number - 1, len(self.labels))
                head, tail = np.asarray(window.slots).tolist()[:: -1 if way else 1]
                found = {"head": head, "tail": tail, "label": self.labels[label], "score": float(scores[number])}
                key = keys[head], keys[tail], found["label"]
                best[key] = max(best.get(key, found), found, key=itemgetter("score"))
        relations = sorted(
            (x for x in best.values() if x["label"] != NO_RELATION), key=lambda x: (x["head"], x["tail"])
        )
        prediction = {"text": example.text, "entities": entities, "relations": relations}
        return prediction | ({"confidence": round(float(sureness), 4)} if self._gives_confidence else {})

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return set(scored_items(row)), {Item(label, (head, tail)) for head, tail, label in row["gold"]}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        def formula(sums: np.ndarray) -> dict[str, np.ndarray]:
            return entity_scores(sums) | {"macro_f1": label_set_scores(sums)["macro_f1"]}

        return label_tally(list(map(cls.items, rows)), formula)


def _links(example: Example) -> dict[tuple[str, str], list[str]]:
    links = defaultdict(list)
    for head, tail, label in example.label:
        links[head, tail].append(label)
    return links


def _logits(rows: Any) -> Any:
    """Return a row for each window, from one for each of its two entities."""
    return rows[0::2, : rows.shape[1] // 2] + rows[1::2, rows.shape[1] // 2 :]
