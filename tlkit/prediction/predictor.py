"""What `tlkit.load` returns."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any

from tlkit.config.fields import flag
from tlkit.config.settings import AUTO
from tlkit.console import quietly, say
from tlkit.data.class_names import in_words, read_class_names
from tlkit.data.entities import of_prediction
from tlkit.data.examples import Example, Split
from tlkit.data.inputs import as_examples
from tlkit.data.reader import Reader
from tlkit.data.relations import as_entity
from tlkit.data.tables import kinds
from tlkit.data.tables.sheets import PURPOSE, TRAIN
from tlkit.data.text.language import text_sample
from tlkit.engine.inference import Result, Runner, infer
from tlkit.engine.model_choice import Need, warn_of_language, with_model
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.features.scope import SCOPE, Scope
from tlkit.models.stored import EXPORT_META, StoredModel, is_export
from tlkit.prediction.explanation import explanations
from tlkit.prediction.scoring import marked, warn_of_counts
from tlkit.prediction.vectors import NearestRows, WithVectors, with_confidence
from tlkit.reports.results import Predictions
from tlkit.tasks.base.task import open_task
from tlkit.tasks.probed import around
from tlkit.tasks.table import FOR_INFERENCE

EXPLAINED_TOGETHER = 16
SAMPLED = 400  # rows, by which the language is told
ROLES = ("text", "pair", "label", "document", "sentence")  # that a flag names a column for


def _backend(settings: Any) -> Any:
    if is_export(settings.model):
        from tlkit.prediction.onnx import OnnxBackend

        return OnnxBackend(settings)
    if not find_spec("torch"):
        raise TlkitError(f"{settings.model} is no folder with {EXPORT_META}, and any other model needs PyTorch.")
    from tlkit.prediction.pytorch import PyTorchBackend

    return PyTorchBackend(settings)


def _with_embedder(settings: Any, read: Callable[[Reader], Iterable[Example]] | None) -> Any:
    encoding = getattr(settings, "encoding", "utf-8")
    words = list(in_words(read_class_names(settings.labels, encoding, 1 if settings.multi_label else 2)).values())
    texts = text_sample(read(Reader.of(kinds.CLASS, settings))) if read else words
    with quietly(settings.quiet):
        return with_model(settings, Need("embedder", len(words)), texts)


def _as_picked(result: Result, has_classes: bool) -> Result:
    """Mark a row of --least-sure as no fair sample, and leave out what a tagger adds only to be ordered by."""
    if has_classes:
        return replace(result, prediction=result.prediction | {PURPOSE: TRAIN})
    return replace(result, prediction={name: x for name, x in result.prediction.items() if name != "confidence"})


class Predictor:
    """A trained model, whoever trained it."""

    def __init__(self, settings: Any, read: Callable[[Reader], Iterable[Example]] | None = None) -> None:
        """With no model in the settings, one is chosen for the text that `read` gives, or else for the labels."""
        settings = _with_embedder(settings, read) if settings.model == AUTO else settings
        self.settings, self._has_seen_text = settings, False
        self._backend = _backend(settings)
        self.pretrained: StoredModel = self._backend.model
        self.runtime, task_class = self._backend.runtime, self._backend.task_class
        own = task_class.PredictOptions.model_fields | task_class.scoring.Options.model_fields
        for task in FOR_INFERENCE:
            for name, option in (task.PredictOptions.model_fields | task.scoring.Options.model_fields).items():
                if name not in own and getattr(settings, name, option.default) != option.default:
                    raise TlkitError(
                        f"{flag(name)} does not apply to {settings.model}, whose task is {task_class.name}."
                    )
        self.task = open_task(task_class, self.pretrained, settings)
        self.labelled: list[Example] = []  # the rows of which an explanation shows the nearest

    def __repr__(self) -> str:
        return f"Predictor({self.pretrained.name!r}, {self.task.name}, on {self.runtime.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, and the weights are opened again by name."""
        return type(self), (self.settings,), {"labelled": self.labelled}

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def _loaded(self) -> tuple[Any, BaseTask | None]:
        return self._backend.load(self.task)

    @property
    def network(self) -> Any:
        """The network, or one for each encoder of a probe. Its weights load when it is first asked for."""
        return self._loaded[0]

    @property
    def probed(self) -> BaseTask | None:
        """What a probe's networks are run with."""
        return self._loaded[1]

    @property
    def gives_vectors(self) -> bool:
        return self.pretrained.gives_vectors and not self.settings.labels

    @cached_property
    def scope(self) -> Scope | None:
        """What the training texts are like, where --min-score is to go by that too."""
        is_used = self.pretrained.record.has_scope and self.gives_vectors and self.settings.abstain_by == "confidence"
        return Scope.read(self.pretrained.own_file(SCOPE)) if is_used else None

    def _with_vectors(self, then: Callable[[dict[str, Any], Any], Any]) -> WithVectors:
        return WithVectors(self.task, len(self.pretrained.labels), then)

    @cached_property
    def _nearest(self) -> NearestRows:
        vectors, rows = self._with_vectors(lambda _, vector: vector), self.labelled
        results = infer(self.network, vectors, rows, self.runtime, total=len(rows), title="Reading the labelled rows")
        return NearestRows(rows, [result.prediction for result in results])

    @property
    def through(self) -> BaseTask | None:
        """What the network is run with, if that is not the task itself."""
        least = self.settings.min_score
        scope, nearest = None if least is None else self.scope, self._nearest if self.labelled else None

        def then(prediction: dict[str, Any], vector: Any) -> dict[str, Any]:
            prediction = with_confidence(prediction, vector, scope, least) if scope else prediction
            return prediction | ({"nearest": nearest(vector)} if nearest else {})

        return self._with_vectors(then) if scope or nearest else self.probed

    def with_options(self, **options: Any) -> "Predictor":
        """Return a predictor that shares this one's weights, with another `top_k`, `min_score` or `explain`."""
        if options.get("top_k") and "top_k" not in self.task.PredictOptions.model_fields:
            raise TlkitError(f"top_k does not apply to the task {self.task.name}.")
        other, (network, probed) = copy.copy(self), self._loaded
        other.settings, other.task = self.settings.model_copy(update=options), copy.copy(self.task)
        other.task.predicting.take_options(dict(other.settings))
        vars(other)["_loaded"] = network, around(probed, other.task)
        return other

    def __copy__(self) -> "Predictor":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def unload(self) -> None:
        """Let go of the weights until they are needed again."""
        vars(self).pop("_loaded", None)

    @cached_property
    def _tagger(self) -> "Predictor | None":
        if not (name := getattr(self.settings, "tagger", None)):
            return None
        own = {"model": name, "tagger": None, "min_score": None, "least_sure": None, "precision": "auto"}
        own |= dict.fromkeys(("revision", "max_length", "label_map", "task"))
        tagger = Predictor(self.settings.model_copy(update=own))
        if not tagger.task.label_kind.entities:
            raise TlkitError(f"--tagger {name} is for the task {tagger.task.name}, and finds no entities.")
        return tagger

    def with_entities(self, split: Split) -> Split:
        """Put the entities of --tagger in the place of any given ones. One with the same bounds keeps its concept."""
        if not (tagger := self._tagger):
            return split
        found = []
        for result in tagger.results(split, sum(1 for _ in split)):
            concepts = {(x["start"], x["end"]): x.get("concept") for x in result.example.entities or ()}
            found.append([as_entity(x, concepts.get((x.start, x.end))) for x in of_prediction(result.prediction)[1]])
        return replace(split, read=lambda: (replace(x, entities=own) for x, own in zip(split, found, strict=True)))

    def read(self, reader: Reader, source: Any, *, labels: bool) -> Split:
        return self.with_entities(self._read(reader, source, labels=labels))

    def _read(self, reader: Reader, source: Any, *, labels: bool) -> Split:
        """Read data by the columns that the run was trained on, if it has them and the user has named no others."""
        given = {role: x for role, x in self.pretrained.record.named_columns.items() if role in ROLES}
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

    def check_language(self, examples: Iterable[Example]) -> None:
        """Look at the first texts that it gets. An export is left out, as it runs without the language identifier."""
        if not (self._has_seen_text or is_export(self.settings.model)) and (texts := text_sample(examples, SAMPLED)):
            self._has_seen_text = True
            warn_of_language(self.pretrained, texts)

    def announce(self, data: Split) -> None:
        self.check_language(data)
        say(
            f"model: {self.pretrained.name}: {self.task.name}, {self.task.predicting.describe(data)}, on {self.runtime}"
        )

    def check_pairs(self, pairs: bool) -> None:
        self.task.predicting.check_pairs(pairs, self.pretrained.record.pairs)

    def check_predicts(self) -> None:
        self.task.predicting.through()
        self.task.predicting.check_labels()

    def predict(self, inputs: Any, **options: Any) -> Predictions:
        """Return one result for each input: a text, a pair of texts or, for a tagger, a list of words.

        A question comes as (question, context), and a multiple choice as (text, [choices]). A `datasets.Dataset`, a
        pandas frame or a list of dicts serves too.
        """
        if options:
            given = ", ".join(f"{name}={value!r}" for name, value in options.items())
            raise TlkitError(
                f"`predict` takes only the inputs. Give options when you load: tlkit.load(MODEL, {given})."
            )
        examples = self.examples(inputs)
        with quietly(self.settings.quiet):
            return Predictions(self.stream(examples, len(examples), "the input"))

    def examples(self, inputs: Any) -> list[Example]:
        """Return inputs as examples, or refuse those that this model can't read."""
        given = as_examples(inputs, self.task.label_kind)
        examples = list(self.with_entities(Split("the input", lambda: given)))
        for pairs in {example.pair is not None for example in examples}:
            self.check_pairs(pairs)
        self.task.predicting.check_inputs(examples)
        self.check_language(examples)
        return examples

    def results(
        self,
        examples: Iterable[Example],
        total: int,
        runner: Runner | None = None,
        to_rank: bool = False,
        **options: Any,
    ) -> Iterator[Result]:
        """Yield the answers. With `to_rank` they are only for --least-sure to choose among."""
        self.check_predicts()
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Predicting"}
        task, runner, kind = (
            self.through or self.task.predicting.through(),
            runner or self.runtime,
            self.task.label_kind,
        )
        explains = getattr(self.settings, "explain", False) and not to_rank
        is_wanted = not explains or options.pop("everywhere", True) or runner.processes.is_main_process
        results: Iterator[Result] = map(marked, infer(self.network, task, examples, runner, **options))
        if explains:  # Every process needs every answer, to take its share of the passes.
            results = (result for result in self._explained(results, runner) if is_wanted)
        if getattr(self.settings, "least_sure", None) and not to_rank:
            return (_as_picked(result, kind.named and not kind.within_text) for result in results)
        return results

    def _explained(self, results: Iterator[Result], runner: Runner) -> Iterator[Result]:
        whole = self.task.predicting.with_every_label()
        through = around(self.probed, whole) or whole

        def predict(examples: Iterable[Example]) -> Iterator[Any]:
            return (
                x.prediction
                for x in infer(self.network, through, examples, runner, batch_size=self.settings.batch_size)
            )

        while some := list(islice(results, EXPLAINED_TOGETHER)):
            with quietly():
                unanswered = iter(list(predict(x.example for x in some if x.prediction.get("label", "") is None)))
                answers = [next(unanswered) if x.prediction.get("label", "") is None else x.prediction for x in some]
                asked = [(x.example, whole.predicting.answer(answer)) for x, answer in zip(some, answers, strict=True)]
                found = explanations(whole, predict, asked)
            for result, words in zip(some, found, strict=True):
                yield replace(result, prediction=result.prediction | {"explanation": words})

    def stream(self, examples: Iterable[Example], total: int, name: str) -> Iterator[dict[str, Any]]:
        caveats, predicting = Counter[str](), self.task.predicting
        for result in self.results(examples, total):
            if found := predicting.caveats(result.prediction):
                caveats.update(found)
            yield result.example.origin | result.prediction
        warn_of_counts(caveats, total, name)
