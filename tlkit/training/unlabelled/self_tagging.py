"""More sentences for a tagger that has few labels or none: a first tagger labels unlabelled text for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from tlkit.console import quietly, say, silently, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.entities import of_label
from tlkit.data.examples import Example, Split
from tlkit.data.names import Match, Matcher, described, has_capitals
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.unlabelled import distinct_sample
from tlkit.data.tagging.best_path import best_path
from tlkit.data.tagging.tags import Span, iob2
from tlkit.data.text.decontamination import Decontaminator
from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.windows import Window
from tlkit.data.text.words import Splitter
from tlkit.engine.inference import infer
from tlkit.engine.progress import Resumption
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask
from tlkit.engine.training import train as train_network
from tlkit.errors import TlkitError, listing
from tlkit.features.embedder import Embedder
from tlkit.features.sentence_vectors import SHARED_SETTINGS
from tlkit.models.pretrained import PretrainedModel
from tlkit.runs.identity import digest, settings_digest
from tlkit.tasks.base.entity_training import listed_names
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.ner import Ner
from tlkit.training.dev.head_reader import HeadReader
from tlkit.training.sizes import learning_rate, smallness
from tlkit.training.transfer import apply_transfer
from tlkit.training.unlabelled.pool_tags import like_names, refined
from tlkit.training.unlabelled.text import unlabelled_text

POOL, MOST_WORDS = 3000, 100  # sentences, and the words of each
LABELLED_SHARE, MOST_REPEATS = 0.15, 20  # Labelled sentences are repeated to be this share of the pool.
STEPS, FEW_IN_A_STEP, IN_A_STEP = 300, 8, 16  # of the first tagger


class _WordProbabilities(BaseTask):
    def __init__(self, task: Any) -> None:
        self.task = task

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self.task.encode(examples, training=training)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(outputs)


class SelfTagging:
    def __init__(self, settings: Any, task_class: Any, splits: dict[str, Split], pretrained: PretrainedModel) -> None:
        self._settings, self._task_class, self._splits, self._pretrained = settings, task_class, splits, pretrained
        self.labelled = train = splits["train"]
        self._names = listed_names(dict(settings), list(task_class.label_space.places(train)))
        if self._names:
            say(described(self._names))
        self._text = unlabelled_text(settings, task_class.label_kind, train)
        if self._text is None and not train.has_labelled_rows:
            raise TlkitError("--names needs text to find them in. Give --unlabelled, or labelled sentences as --train.")
        if self._text is not None:
            count_examples(self._text, labels=False)

    @classmethod
    def of(
        cls, settings: Any, task_class: Any, splits: dict[str, Split], pretrained: PretrainedModel
    ) -> "SelfTagging | None":
        if all(getattr(settings, name, None) is None for name in ("unlabelled", "names")):
            return None
        if not task_class.training.self_trains:
            raise TlkitError("A tagger of your own needs a --teacher for --unlabelled, and takes no --names.")
        return cls(settings, task_class, splits, pretrained)

    @cached_property
    def digest(self) -> str:
        return settings_digest(self._text and digest(self._text), self._names)

    @property
    def has_pool(self) -> bool:
        return self._text is not None

    @cached_property
    def _splitter(self) -> Splitter:
        return self._task_class.splitter_for(self.labelled if self.labelled.has_labelled_rows else self._text)

    def _sentences(self) -> Iterator[Example]:
        for example in self._text or ():
            words, starts = self._splitter.words(example), [0]
            if example.words is None:
                starts = sentence_starts(example.text, self._splitter.places(example))
            for first, after in pairwise([*starts, len(words)]):
                for own in (words[at : min(after, at + MOST_WORDS)] for at in range(first, after, MOST_WORDS)):
                    yield Example(" ".join(own), words=own, where=example.where, is_guessed=True)

    @cached_property
    def _pool(self) -> list[Example]:
        """A sample of the sentences that no labelled split has, however they are spaced."""
        given = (split for name, split in self._splits.items() if name != "train" or split.has_labelled_rows)
        cleaner = Decontaminator(example for split in given for example in split)
        new = (example for example in self._sentences() if cleaner(example.text) == example.text)
        if not (pool := [example for _, example in distinct_sample(new, POOL, Seen())]):
            raise TlkitError(
                "--unlabelled has no sentence that the labelled data lacks. Give it sentences that are not in "
                "train, dev or test."
            )
        return pool

    @cached_property
    def _matches(self) -> list[list[Match]]:
        matcher = Matcher(self._names, has_capitals=has_capitals([example.text for example in self._pool]))
        return [matcher(example.words or []) for example in self._pool]

    def extended(self, train: Split) -> Split:
        """Return `train` with the pool after it, as a tagger that has learned from this `train` labels that."""
        if self._text is None:
            return train
        rows = list(train) if train.has_labelled_rows else []
        say(f"Training a first tagger, to label {len(self._pool):,} sentences of {self._text.name}.")
        tagged = Runtime.of(self._settings, self._pretrained).processes.broadcast(self._tagged(rows))
        size = self._task_class.training.size(train)
        repeats = min(MOST_REPEATS, max(1, round(LABELLED_SHARE * len(tagged) / size)))
        found_as = f"{len(tagged):,} sentences of {self._text.public_name}, model-labelled"
        found_as = (
            f"{train.description}{f', {repeats} times' * (repeats > 1)}; with {found_as}"
            if rows
            else f"{found_as} from --names"
        )
        return replace(train, read=lambda: rows * repeats + tagged, description=found_as)

    def _tagged(self, rows: list[Example]) -> list[Example]:
        task_class, pool = self._task_class, self._pool
        if not task_class.label_kind.by_word and any(_overlap(of_label(row.label)) for row in rows):
            results = self._predicted(task_class, rows, probabilities=False)[1]
            return [task_class.taught(x, prediction, {}) for x, prediction in zip(pool, results, strict=True)]
        if not task_class.label_kind.by_word:
            rows = [Ner.taught(x, {"text": x.text} | task_class.scoring.perfect(x.label), {}) for x in rows]
        task, results = self._predicted(Ner, rows or self._partly_tagged(), probabilities=True)
        listed = [types for x, own in zip(pool, self._matches, strict=True) for types in _by_word(x, own)]
        words, ends = [word for x in pool for word in x.words or ()], np.cumsum(list(map(len, results)))
        better = np.split(refined(np.concatenate(results), task.labels, words, listed), ends[:-1])
        tags = ([task.labels[at] for at in best_path(own, task.labels)] for own in better)
        return [task_class.taught(x, {"words": x.words, "tags": own}, {}) for x, own in zip(pool, tags, strict=True)]

    def _partly_tagged(self) -> list[Example]:
        """Tag the listed names. A word that could be another name stays unknown, and so does a name beside one."""
        sentences, model = [example.words or [] for example in self._pool], self._pretrained
        if not (
            found := {kind for own in self._matches for match in own if not match.types[1:] for kind in match.types}
        ):
            raise TlkitError("No name of --names occurs in --unlabelled, so nothing shows how they are used.")
        if lacking := sorted(self._names.keys() - found):
            warn(f"No name of the types {listing(lacking)} occurs in the unlabelled text, so they are not learned.")
        flags = {name: getattr(self._settings, name) for name in SHARED_SETTINGS}
        vectors = np.concatenate(
            Embedder(model.name, revision=model.revision, combine="mean", **flags).words(sentences)
        )
        doubts, rows = np.split(like_names(vectors, sentences, self._matches), np.cumsum(list(map(len, sentences)))), []
        for example, matches, is_open in zip(self._pool, self._matches, doubts, strict=False):
            is_open = np.pad(is_open & ~np.array(list(map(bool, _by_word(example, matches)))), 1)
            whole = [x for x in matches if not (x.types[1:] or is_open[x.start] or is_open[x.end + 1])]
            unknown = {
                *np.flatnonzero(is_open[1:]).tolist(),
                *(at for x in matches if x not in whole for at in range(*x[:2])),
            }
            tags = iob2((Span(x.types[0], x.start, x.end) for x in whole), len(is_open) - 2)
            rows.append(replace(example, label=tags, untagged=tuple(sorted(unknown))))
        return rows

    def _predicted(self, task_class: Any, rows: list[Example], *, probabilities: bool) -> tuple[Any, list[Any]]:
        """Train a tagger on these rows, and return it with its answers for the pool."""
        settings, model, train = self._settings, self._pretrained, Split("train", lambda: rows)
        runtime, task = (
            Runtime.of(settings, model),
            task_class(model.tokens(settings.max_length, Ner.training.default_length)),
        )
        own = {name: x for name, x in settings if name != "names" or not rows[0].is_guessed}
        with silently(True):
            task.initialize(data := TrainingData(train, model, own | {"few_shot": True}))
        store, sentences = data.windows(task), task.training.size(train)
        in_a_step = task.training.batch_size(sentences, len(store), FEW_IN_A_STEP if sentences < STEPS else IN_A_STEP)
        rate = learning_rate(task.learning_rate, smallness(model.width, model.depth))
        steps = settings.max_steps or (math.ceil(len(store) * settings.epochs / in_a_step) if settings.epochs else None)
        steps = steps or max(min(STEPS, 100 * math.ceil(len(store) / in_a_step)), math.ceil(len(store) / in_a_step))
        loop = {
            "batch_size": in_a_step,
            "max_steps": steps,
            "eval_every": steps,
            "learning_rate": settings.learning_rate or rate,
        }
        loop |= {
            "patience": 0,
            "callbacks": None,
            "log_to": None,
            "max_minutes": settings.max_minutes and settings.max_minutes / 4,
        }
        with runtime.own_randomness(settings.seed), quietly():
            weights = task.load_model(model, **model.dropout_changes(settings.dropout))
            apply_transfer(weights, settings, shards=runtime.shards)
        network = runtime.network(weights, task.head)
        task.training.start_head(weights, store, HeadReader(network, runtime, keeps_vectors=False).inputs)
        options: dict[str, Any] = {"score": None, "criterion": task.scoring.criterion(task.best_by), "dev_share": 0}
        train_network(network, task, store, settings.model_copy(update=loop), runtime, Resumption(), **options)
        through = _WordProbabilities(task) if probabilities else task
        return task, [x.prediction for x in infer(network, through, self._pool, runtime, total=len(self._pool))]

    def matched(self, split: Split, task: Any) -> list[Any] | None:
        """Return the predictions of plain matching, which is the baseline of a run with --names."""
        if not self._names:
            return None
        matcher = Matcher(self._names, has_capitals=has_capitals([example.text for example in split]))
        predictions = []
        for example in map(task.scoring.as_input, split):
            found = [Span(x.types[0], x.start, x.end) for x in matcher(task.splitter.words(example))]
            predictions.append(task.scoring.beside_gold(task.answer_with(example, found), example))
        return predictions


def _by_word(example: Example, matches: list[Match]) -> list[tuple[str, ...]]:
    types: list[tuple[str, ...]] = [()] * len(example.words or ())
    for start, end, own in matches:
        types[start:end] = [own] * (end - start)
    return types


def _overlap(entities: list[Span]) -> bool:
    return any(right.start < left.end for left, right in pairwise(entities))
