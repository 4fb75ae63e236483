"""More examples for a classifier that has few labels or none: its classes' names, and text that it labels itself."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, reduce
from itertools import chain
from operator import or_
from typing import Any

import numpy as np

from tlkit.console import quietly, say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.class_names import TEMPLATES, in_words, wordless
from tlkit.data.examples import Example, Split
from tlkit.data.splits.seen import Seen
from tlkit.data.splits.unlabelled import distinct_sample
from tlkit.data.text.language import text_sample
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.model_choice import Need, chosen_model
from tlkit.errors import TlkitError, listing
from tlkit.features.few_labels.self_labelling import Evidence, guess_classes
from tlkit.features.sentence_vectors import SentenceVectors
from tlkit.labels import WeightedLabel, sorted_labels
from tlkit.models.pretrained import PretrainedModel
from tlkit.runs.identity import digest, settings_digest
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.few_shot import FEW, class_counts, has_few_labels
from tlkit.training.splits import name_rows
from tlkit.training.unlabelled.text import unlabelled_text

POOL_FOR_A_CLASS, POOL_LIMITS = 100, (4000, 20_000)  # the texts that are embedded
TRAINED_FOR_A_CLASS, LEAST_TRAINED = 40, 600  # the texts that are trained on
LEAST_FOR_A_CLASS = 5  # A smaller pool from several files has probably been read as a text for each file.
MOST_SCORES = 2 * 10**7  # rows times classes, for the labelled rows and for the pool
WORTH = 10.0  # Together, the texts that are guessed to be of one class count as at most so many labelled rows.


class SelfTraining:
    def __init__(
        self, settings: Any, splits: dict[str, Split], pretrained: PretrainedModel, pool: Split | None
    ) -> None:
        self._settings, self._splits, self._pretrained, self._text = settings, splits, pretrained, pool
        self.labelled = train = splits["train"]
        names = train.class_names or sorted_labels(class_counts(train))
        self._words = in_words(dict.fromkeys(names, "") | (settings.labels or {}))
        self._wordless = set(wordless(self._words) if settings.use_names else names)
        self._has_doubted_names = self._has_named_lacking = False

    @classmethod
    def of(
        cls, settings: Any, task_class: type[Task], splits: dict[str, Split], pretrained: PretrainedModel
    ) -> "SelfTraining | None":
        """Return what adds to the training data, if the task and the data leave anything to add."""
        train, is_asked = splits["train"], getattr(settings, "unlabelled", None) is not None
        if not (hasattr(settings, "use_names") and task_class.training.self_trains):
            if is_asked or not train.has_labelled_rows:
                raise TlkitError(
                    "Self-training from class names or unlabelled text needs a task with one class for each text. Give "
                    "labelled rows as --train, or a --teacher that labels --unlabelled."
                )
            return None
        pool = unlabelled_text(settings, task_class.label_kind, train)
        if next(iter(train)).pair is not None or (pool and count_examples(pool, labels=False, warns=is_asked).pairs):
            if is_asked or not train.has_labelled_rows:
                raise TlkitError("Pairs of texts need a --teacher to label them. For one text, set --text-column.")
            return None
        if not has_few_labels(train):
            if is_asked:
                warn(
                    f"--unlabelled is not used: with over {FEW} rows a class, the labelled rows teach the model more "
                    "than self-training would. To use the unlabelled text, train again with this run as --teacher."
                )
            pool = None
        own = cls(settings, splits, pretrained, pool)
        own._check_classes_without_rows()
        needs_names = task_class.training.is_few_shot(dict(settings), train, pretrained.is_decoder)
        has_names = len(own._wordless) < len(own._words) and (needs_names or not train.has_labelled_rows)
        return own if pool or has_names else None

    def _check_classes_without_rows(self) -> None:
        with_rows = class_counts(self.labelled)
        lacking = [name for name in self._settings.labels or () if name not in with_rows]
        if unknown := [name for name in lacking if name in self._wordless]:
            remedy = "Describe each as NAME=DESCRIPTION" if self._settings.use_names else "Leave out --no-use-names"
            raise TlkitError(
                f"Nothing says what the classes {listing(unknown)} are: they have no labelled rows, and no words to go "
                f"by. {remedy}, or label some rows."
            )
        if lacking and with_rows and self._text is None:  # A real text is nearer to any other than to a name.
            pool = (
                "Give --unlabelled text that has examples of them, label" if has_few_labels(self.labelled) else "Label"
            )
            raise TlkitError(
                f"The classes {listing(lacking)} have no rows, so beside the others they would hardly ever be "
                f"predicted. {pool} a row of each, or leave them out of --labels."
            )

    @cached_property
    def digest(self) -> str | None:
        """What decides the added rows, beside the settings and the labelled data."""
        return None if self._text is None else settings_digest(digest(self._text))

    @property
    def has_pool(self) -> bool:
        return bool(self._pool)

    @cached_property
    def _pool(self) -> list[Example]:
        if self._text is None:
            return []
        most = min(int(np.clip(POOL_FOR_A_CLASS * len(self._words), *POOL_LIMITS)), MOST_SCORES // len(self._words))
        given = [split for name, split in self._splits.items() if name != "train" or split.has_labelled_rows]
        pool = [example for _, example in distinct_sample(self._text, most, reduce(or_, map(Seen.of, given), Seen()))]
        if not pool and getattr(self._settings, "unlabelled", None) is not None:
            raise TlkitError(
                f"{self._text.name} has no text that train, dev and test lack, so it can add nothing. Give "
                "--unlabelled a file of new texts, or leave the flag out."
            )
        total = count_examples(self._text, labels=False, warns=False).examples
        how = "a random sample" if len(pool) == most else "the rest are empty, copies, or in the labelled data"
        used = f"; using {len(pool):,}: {how}" * (len(pool) < total)
        say(f"unlabelled: {self._text.name}: {total:,} texts ({self._text.description}){used}")
        if total < len(self._words) * LEAST_FOR_A_CLASS and pool and pool[0].file and not self._settings.unit:
            warn(
                f"--unlabelled has only {total:,} texts. If each line of its files is a separate text, give --unit "
                "line."
            )
        return pool

    @cached_property
    def _vectors(self) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """Those of each class's first rows by their texts, of the classes' words, and of the pool."""
        model, has_rows = self._pretrained, self.labelled.has_labelled_rows
        if (self._pool or not has_rows) and not model.is_embedder:
            with quietly():
                need, texts = Need("embedder", len(self._words)), text_sample(self._pool or self.labelled)
                other = chosen_model(need, texts, self._settings.device)
            if not self._pool:
                warn(
                    f"{model.name} is no sentence embedder, so it learns little from class names alone. Try --model "
                    f"{other}."
                )
            else:
                say(
                    f"{model.name} is no sentence embedder, so the embeddings of {other} are used to label the "
                    "unlabelled text."
                )
                model = PretrainedModel(other)
        embed, counts, texts = SentenceVectors(model, self._settings), Counter[str](), []
        most = int(np.clip(MOST_SCORES // len(self._words) ** 2, 1, FEW))
        for example in self.labelled if has_rows else ():
            counts[example.label] += 1
            texts += [example.text] * (counts[example.label] <= most)
        rows = dict(zip(texts, embed(texts), strict=True))
        return rows, embed.of_classes(self._words.values()), embed(example.text for example in self._pool)

    @property
    def own_vectors(self) -> dict[str, np.ndarray]:
        """The starting model's vectors of labelled texts, as far as they are known."""
        return self._vectors[0] if self._pretrained.is_embedder or not self._pool else {}

    def extended(self, train: Split) -> Split:
        """Return `train` with the added rows after it. They follow from its own labels, and from no others."""
        given: Iterable[Example] = train if train.has_labelled_rows else []
        vectors, names, pool = self._vectors
        rows = [example for example in given if example.text in vectors]
        classes = {name: at for at, name in enumerate(self._words)}
        known = Evidence(
            np.array([vectors[example.text] for example in rows], np.float32).reshape(-1, names.shape[1]),
            np.array([classes[example.label] for example in rows], int),
            names,
            np.array([name not in self._wordless for name in classes]),
        )
        weights = dict(zip(classes, known.name_weights().tolist(), strict=True))
        named = name_rows({name: words for name, words in self._words.items() if weights[name]}, weights)
        guessed = self._guessed(*guess_classes(known, pool)) if len(pool) else []
        named, guessed = current_processes().broadcast((named, guessed))
        parts = [f"the names of {len(named) // len(TEMPLATES):,} classes"] * bool(named)
        parts += (
            [f"{len(guessed):,} texts of {self._text.public_name}, model-labelled"] if self._text and guessed else []
        )
        if not named and len(self._wordless) < len(classes) and not self._has_doubted_names:
            self._has_doubted_names = True
            say("The class names do not seem to describe the labelled rows, so the model is not trained on the names.")
        lacking = classes.keys() - {example.label for example in (*rows, *guessed)}
        if lacking and (rows or guessed) and self._settings.labels and not self._has_named_lacking:
            warn(
                f"No text was found for {listing(sorted(lacking))} in the unlabelled data. Label a row of each "
                "class, or describe the class better with --labels NAME=DESCRIPTION."
            )
        self._has_named_lacking = True  # The first call is for the final model, and any other for its pilot.
        if not parts:
            return train
        description = f"{train.description}; with {' and '.join(parts)}" if given else " and ".join(parts)
        return replace(train, read=lambda: chain(given, named, guessed), description=description)

    def _guessed(self, probabilities: np.ndarray, trust: np.ndarray) -> list[Example]:
        """Return the texts to train on. A class with too many keeps a sample that favours the trusted ones."""
        guesses, examples = probabilities.argmax(1), []
        most = max(TRAINED_FOR_A_CLASS, LEAST_TRAINED // len(self._words))
        ranks = np.random.default_rng(0).exponential(size=len(trust)) / np.maximum(trust, 1e-9)
        for number, name in enumerate(self._words):
            own = np.flatnonzero(guesses == number)
            own = np.sort(own[np.argsort(ranks[own])[:most]])
            factor = min(1, WORTH / max(trust[own].sum(), 1e-9))
            examples += [
                Example(self._pool[at].text, label=WeightedLabel(name, factor * trust[at]), where=self._pool[at].where)
                for at in own
            ]
        return examples
