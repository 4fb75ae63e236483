"""`tlkit.load`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tlkit.config.fields import flag
from tlkit.config.prediction import LoadSettings
from tlkit.config.settings import ReadSettings
from tlkit.config.task_options import AnswerSettings, DecodingSettings
from tlkit.console import quietly, say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Example, Split
from tlkit.data.inputs import as_examples
from tlkit.data.labels import are_placeholders
from tlkit.data.reader import Reader
from tlkit.engine.inference import Result, infer
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing
from tlkit.features.probe import WEIGHTS, ProbeHead
from tlkit.models.hub import opening
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.language_models.clm import Clm
from tlkit.tasks.language_models.fill import Fill
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.probed import Probed
from tlkit.tasks.prompt import Prompted, PromptedDecoder, PromptedSeq2Seq, label_words
from tlkit.tasks.table import task_of
from tlkit.tasks.task import Task
from tlkit.training.scoring import marked, warn_truncated, warn_unfinished

# The flags that only some tasks take.
TASK_OPTIONS = ["context", "long_text", "strict", *AnswerSettings.model_fields]
TASK_OPTIONS += [name for name in DecodingSettings.model_fields if name != "seed"]


class Predictor:
    """A trained model, whoever trained it."""

    def __init__(self, settings: LoadSettings) -> None:
        self.settings = settings
        self.runtime = Runtime.of(settings)
        self.pretrained = PretrainedModel.of(settings, seq2seq=True)
        kind, record = self._kind(), self.pretrained.record
        self.pretrained.check_suits(kind.head)
        # A model does best on the window that it was trained with.
        tokens = self.pretrained.tokens(settings.max_length, record.get("max_length", kind.foreign_length))
        labels = record["labels"] if "probe" in record else kind.model_labels(self.pretrained)
        spelled = {} if "probe" in record else dict(zip(self.pretrained.labels, labels, strict=True))
        words = label_words(settings.labels or []) if settings.prompt else {}
        labels, names = list(words) or labels, settings.label_map or {}
        names = {spelled.get(old, old): new for old, new in names.items()}
        # --label-map renames the model's labels if it can, and is else left for the gold data.
        self.gold_names = {} if names.keys() <= kind.renamable(labels) else names
        if not self.gold_names:
            labels = kind.renamed_outputs(labels, names)
        self.task = kind.for_inference(tokens, labels, record)
        for name in TASK_OPTIONS:
            if (value := getattr(settings, name, None)) is not None and value is not False and name not in kind.options:
                raise TlkitError(f"{flag(name)} does not apply to {self.pretrained.name}, whose task is {kind.name}.")
        self.task.configure(dict(settings))
        self.fill = Fill(tokens, self.task.top_k) if isinstance(self.task, Mlm) else None
        if isinstance(self.task, Prompted):
            self.task.words = list(words.values())
            if settings.shots:
                self.task.draw_shots(self._solved_examples(), settings.shots, settings.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the settings, and the weights are opened again by name."""
        return type(self), (self.settings,)

    def _kind(self) -> type[Task]:
        if not self.settings.prompt:
            return task_of(self.pretrained)
        if self.pretrained.head not in ("clm", "seq2seq"):
            raise TlkitError(f"--prompt needs a model that writes text, such as Flan-T5, not {self.pretrained.name}.")
        return PromptedDecoder if self.pretrained.head == "clm" else PromptedSeq2Seq

    def _solved_examples(self) -> Split:
        settings = self.settings
        reader = Reader.of("class", settings) if isinstance(settings, ReadSettings) else Reader("class")
        solved = reader.read(settings.shots_from, labels=True, name="shots_from", split="train")
        self.check_pairs(count_examples(solved, labels=True).pairs)
        return self.task.align_labels(
            solved.relabelled(lambda example: self.task.rename(example.label, self.gold_names))
        )

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def probed(self) -> Probed | None:
        """For a folder that `probe` wrote."""
        if "probe" not in self.pretrained.record:
            return None
        with opening(self.pretrained.name):
            path = self.pretrained.file(WEIGHTS) or Path(self.pretrained.name, WEIGHTS)
        return Probed(self.task, ProbeHead.load(path, self.pretrained.record["probe"]).to(self.runtime.device))

    @cached_property
    def network(self) -> Network:
        if self.probed:
            return self.runtime.encoder(self.pretrained, self.probed.probe.design.layers)
        network = self.runtime.network(self.pretrained.load(self.task.head), self.task.head)
        network.for_inference(self.runtime.dtype)
        return network

    def announce(self, data: Split) -> None:
        self.task.read_from([data])
        say(f"model: {self.pretrained.name}: {self.task.name}, {self.task.describe()}, on {self.runtime}")

    def check_pairs(self, pairs: bool) -> None:
        wanted = self.task.wants_pairs(self.pretrained.record.get("pairs"))
        if wanted is None or wanted == pairs:
            return
        if self.settings.prompt:
            raise TlkitError("--prompt needs {pair} in it if the input has pairs of texts, and only then.")
        if self.task.shape == "answers":
            raise TlkitError(
                "A question needs its context. Give that with --pair, or in Python as (question, context)."
            )
        if wanted:
            raise TlkitError("This model was trained on pairs of texts. Give the second with --pair or --pair-column.")
        raise TlkitError("This model reads single texts, and the input has pairs. Choose one with --text-column.")

    def check_masks(self, examples: Iterable[Example]) -> None:
        if not self.fill:
            return
        masked = Counter(bool(self.fill.mask.search(example.text)) for example in examples)
        if masked[False] and not masked[True]:
            raise TlkitError(
                f"{self.pretrained.name} is a masked language model, with no labels to predict. Put [MASK] in a text "
                "for it to fill in, train it with `tlkit finetune`, or get vectors with `tlkit extract`."
            )
        if masked[False]:
            warn(f"{masked[False]:,} of {masked.total():,} texts have no [MASK] to fill in.")

    def check_predicts(self) -> None:
        if isinstance(self.task, Clm):
            raise TlkitError(
                f"{self.pretrained.name} is a causal language model, with no labels to predict. Give --prompt and "
                "--labels, train it with `tlkit finetune`, or get vectors with `tlkit extract`."
            )
        if self.gold_names:
            raise TlkitError(f"--label-map renames {listing(self.gold_names)}; the model has {listing(self.labels)}.")
        if self.task.shape == "tags" and are_placeholders(self.labels):
            raise TlkitError("This model's tags have no names. Give them with --label-map LABEL_0=O LABEL_1=B-PER ...")

    def predict(self, inputs: Any) -> list[dict[str, Any]]:
        """One result for each input: a text, a pair of texts or, for a tagger, a list of words.

        A question comes as (question, context), and a multiple choice as (text, [choices]).
        A `datasets.Dataset`, a pandas frame or a list of dicts serves too.
        """
        examples = as_examples(inputs, self.task.shape)
        for pairs in {example.pair is not None for example in examples}:
            self.check_pairs(pairs)
        self.check_masks(examples)
        with quietly(self.settings.quiet):
            return list(self.stream(examples, len(examples), "the input"))

    def results(self, examples: Iterable[Example], total: int, **options: Any) -> Iterator[Result]:
        self.check_predicts()
        options |= {"batch_size": self.settings.batch_size, "total": total, "title": "Predicting"}
        return map(
            marked, infer(self.network, self.probed or self.fill or self.task, examples, self.runtime, **options)
        )

    def stream(self, examples: Iterable[Example], total: int, name: str) -> Iterator[dict[str, Any]]:
        cut = unfinished = 0
        for result in self.results(examples, total):
            cut += result.truncated
            unfinished += result.prediction.get("finished") is False
            yield result.prediction
        warn_truncated(cut, total, name, self.task)
        warn_unfinished(unfinished, total, name)


def load(model: str | os.PathLike[str], **flags: Any) -> Predictor:
    """Open a run folder or anyone's checkpoint. The keywords are flags of `predict`, such as `device`."""
    predictor = Predictor(LoadSettings.parse({"model": model, **flags}))
    predictor.network  # noqa: B018  (a broken checkpoint should fail here, not at first use)
    return predictor
