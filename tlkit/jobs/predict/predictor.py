"""`tlkit.load`."""

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from tlkit.config.fields import flag
from tlkit.console import quietly, say
from tlkit.data.examples import Example, Split
from tlkit.data.inputs import as_examples
from tlkit.data.labels import are_placeholders
from tlkit.data.reader import Reader
from tlkit.engine.inference import Result, infer
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing
from tlkit.features.model_stack import ModelStack
from tlkit.features.probe import ProbeHead
from tlkit.jobs.signatures import with_settings
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.results import Predictions
from tlkit.runs.commands import settings_class
from tlkit.tasks.probed import Probed
from tlkit.tasks.table import FOR_INFERENCE, task_of
from tlkit.training.scoring import marked, warn_of_counts

ROLES = ("text", "pair", "label", "document", "sentence")  # that a flag names a column for


class Predictor:
    """A trained model, whoever trained it."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.pretrained = PretrainedModel.of(settings, seq2seq=True, reads_stacks=True)
        self.runtime = Runtime.of(settings, self.pretrained)
        kind = task_of(self.pretrained, settings.task, prompted=bool(getattr(settings, "prompt", None)))
        self.pretrained.check_suits(kind.head)
        own = kind.PredictOptions.model_fields | kind.ScoreOptions.model_fields
        for task in FOR_INFERENCE:
            for name, option in (task.PredictOptions.model_fields | task.ScoreOptions.model_fields).items():
                if name not in own and getattr(settings, name, option.default) != option.default:
                    raise TlkitError(f"{flag(name)} does not apply to {settings.model}, whose task is {kind.name}.")
        self.task = kind.from_pretrained(self.pretrained, settings)
        if min_score := getattr(settings, "min_score", None):
            if not kind.abstains:
                raise TlkitError(f"--min-score is for one class for each text, and for entities, not for {kind.name}.")
            self.task.min_score = min_score

    def __repr__(self) -> str:
        return f"Predictor({self.pretrained.name!r}, {self.task.name}, on {self.runtime.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, and the weights are opened again by name."""
        return type(self), (self.settings,)

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def probed(self) -> Probed | None:
        """The encoder and the head together, for a folder that `probe` wrote."""
        if "probe" not in self.pretrained.record:
            return None
        return Probed(self.task, self._stack.tokens, ProbeHead.of(self.pretrained).to(self.runtime.device))

    @cached_property
    def _stack(self) -> ModelStack:
        return ModelStack.stored(self.pretrained, self.task.tokens, self.settings)

    @cached_property
    def network(self) -> Network | list[Network]:
        if self.probed:
            return self._stack.networks(self.runtime, self.probed.probe.design.layers)
        return self.runtime.frozen(self.pretrained, self.task.head)

    def read(self, reader: Reader, source: Any, *, labels: bool) -> Split:
        """Read data by the columns that the run was trained on, if it has them and the user has named no others."""
        words = shlex.split(self.pretrained.record.get("command", ""))
        given = {role: value for word, value in pairwise(words) for role in ROLES if word == f"--{role}-column"}
        named: dict[str, Any] = {
            role: x for role, x in given.items() if not getattr(reader.columns, role) and (labels or role != "label")
        }
        own = replace(reader, columns=replace(reader.columns, **named))
        if not named or reader.columns.text:
            return reader.read(source, labels=labels)
        # A number fits almost any file, so it comes after the usual names.
        for first in [reader, own] if own.columns.by_number else [own]:
            with suppress(TlkitError):
                next(iter(split := first.read(source, labels=labels)), None)
                return split
        return reader.read(source, labels=labels)

    def announce(self, data: Split) -> None:
        say(f"model: {self.pretrained.name}: {self.task.name}, {self.task.describe(data)}, on {self.runtime}")

    def check_pairs(self, pairs: bool) -> None:
        self.task.check_pairs(pairs, self.pretrained.record.get("pairs"))

    def check_predicts(self) -> None:
        self.task.for_prediction()
        if self.task.gold_names:
            raise TlkitError(
                f"--label-map renames {listing(self.task.gold_names)}; the model has {listing(self.labels)}."
            )
        if self.task.label_kind.entities and are_placeholders(self.labels):
            raise TlkitError("This model's tags have no names. Give them with --label-map LABEL_0=O LABEL_1=B-PER ...")

    def predict(self, inputs: Any) -> Predictions:
        """Return one result for each input: a text, a pair of texts or, for a tagger, a list of words.

        A question comes as (question, context), and a multiple choice as (text, [choices]). A `datasets.Dataset`, a
        pandas frame or a list of dicts serves too.
        """
        examples = as_examples(inputs, self.task.label_kind)
        for pairs in {example.pair is not None for example in examples}:
            self.check_pairs(pairs)
        self.task.check_inputs(examples)
        with quietly(self.settings.quiet):
            return Predictions(self.stream(examples, len(examples), "the input"))

    def results(self, examples: Iterable[Example], total: int, **options: Any) -> Iterator[Result]:
        self.check_predicts()
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Predicting"}
        return map(
            marked, infer(self.network, self.probed or self.task.for_prediction(), examples, self.runtime, **options)
        )

    def stream(self, examples: Iterable[Example], total: int, name: str) -> Iterator[dict[str, Any]]:
        caveats = Counter[str]()
        for result in self.results(examples, total):
            caveats.update(self.task.caveats(result.prediction))
            yield result.example.origin | result.prediction
        warn_of_counts(caveats, total, name)


@with_settings("load")
def load(model: str | os.PathLike[str], **flags: Any) -> Predictor:
    """Open a run folder or anyone's checkpoint."""
    predictor = Predictor(settings_class("load", flags.get("task")).parse({"model": model, **flags}))
    predictor.network  # noqa: B018  (a broken checkpoint should fail here, not at first use)
    return predictor
