"""What `tlkit.load` returns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from tlkit.config.fields import flag
from tlkit.config.settings import AUTO
from tlkit.console import quietly, say
from tlkit.data.class_names import in_words, read_class_names
from tlkit.data.examples import Example, Split
from tlkit.data.inputs import as_examples
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.text.language import text_sample
from tlkit.engine.inference import Result, Runner, infer
from tlkit.engine.model_choice import Need, warn_of_language, with_model
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.models.stored import EXPORT_META, StoredModel, is_export
from tlkit.prediction.scoring import marked, warn_of_counts
from tlkit.reports.results import Predictions
from tlkit.tasks.base.task import open_task
from tlkit.tasks.table import FOR_INFERENCE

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


def _without_confidence(result: Result) -> Result:
    """Leave out what a tagger adds only for --least-sure to order its predictions by."""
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

    def __repr__(self) -> str:
        return f"Predictor({self.pretrained.name!r}, {self.task.name}, on {self.runtime.device})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, and the weights are opened again by name."""
        return type(self), (self.settings,)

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

    def unload(self) -> None:
        """Let go of the weights until they are needed again."""
        vars(self).pop("_loaded", None)

    def read(self, reader: Reader, source: Any, *, labels: bool) -> Split:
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
        examples = as_examples(inputs, self.task.label_kind)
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
        with_confidence: bool = False,
        **options: Any,
    ) -> Iterator[Result]:
        self.check_predicts()
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Predicting"}
        task = self.probed or self.task.predicting.through()
        results = map(marked, infer(self.network, task, examples, runner or self.runtime, **options))
        hides = getattr(self.settings, "least_sure", None) and not with_confidence
        return map(_without_confidence, results) if hides else results

    def stream(self, examples: Iterable[Example], total: int, name: str) -> Iterator[dict[str, Any]]:
        caveats = Counter[str]()
        for result in self.results(examples, total):
            caveats.update(self.task.predicting.caveats(result.prediction))
            yield result.example.origin | result.prediction
        warn_of_counts(caveats, total, name)
