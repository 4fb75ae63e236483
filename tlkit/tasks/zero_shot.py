"""Zero-shot classification from the words of --labels, with a sentence embedder or an NLI checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from tlkit.config.features import EmbedderSettings
from tlkit.config.fields import ClassNames, Settings
from tlkit.console import quietly
from tlkit.data.class_names import in_words, read_class_names, wordless
from tlkit.data.examples import Example, Split
from tlkit.data.text.windows import Window
from tlkit.data.text.words import Splitter
from tlkit.engine.distributed.process_group import ProcessGroup
from tlkit.engine.inference import infer
from tlkit.engine.task import reduced
from tlkit.errors import TlkitError, listing
from tlkit.features.encoder import Encoder, pooling_flags
from tlkit.tasks.base.class_weights import ClassPredictOptions
from tlkit.tasks.base.sequence import SequencePredicting, SequenceTask, SequenceTraining
from tlkit.tasks.base.task import Task
from tlkit.tasks.classify.results import ClassifyPredicting
from tlkit.tasks.classify.task import Classify
from tlkit.tasks.multilabel import MultiLabel, MultiLabelPredicting

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch
    from tlkit.models.stored import StoredModel

HYPOTHESIS = "This example is {}."  # as in transformers' pipeline
# Embedders differ in the range of their cosines, so a text's cosines to these unrelated words give it a scale.
REFERENCES = """
agriculture animals architecture army beauty cars chemistry children cinema clothes cooking crime design energy
fishing furniture gardening geography grammar history holidays language law marriage mathematics medicine mining
mountains music painting philosophy poetry railways religion rivers school shipping sleep taxes textiles theatre tools
toys volcanoes weather winter wood zoology
""".split()  # noqa: SIM905
SHARPNESS = 1.5  # logits for each standard deviation of those cosines
# One of several labels applies at so many deviations times the logarithm of their number, and at no fewer than one.
STANDS_OUT = 0.75


class LabelOptions(Settings):
    section = "Zero-shot classification"
    labels: ClassNames = Field(
        None, description="Classify with no training. Each class as NAME or NAME=DESCRIPTION, or a file of those."
    )


class ZeroShotOptions(LabelOptions, ClassPredictOptions):
    section = "Zero-shot classification"
    multi_label: bool = Field(False, description="With --labels: a text may have any number of them.")
    template: str | None = Field(
        None, description=f'With --labels: a sentence with {{}} for a class. Default for NLI: "{HYPOTHESIS}"'
    )

    @model_validator(mode="after")
    def _has_labels(self) -> Self:
        if (self.multi_label or self.template is not None) and not self.labels:
            raise ValueError("--multi-label and --template go with --labels. A trained model knows its own task.")
        if self.template is not None and "{}" not in self.template:
            raise ValueError("--template needs {} in it, where each class is to stand.")
        return self


class ZeroShotPredicting(SequencePredicting):
    task: Any

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        task, encoding = self.task, getattr(settings, "encoding", "utf-8")
        words = in_words(read_class_names(settings.labels, encoding, least=1 if settings.multi_label else 2))
        if unknown := wordless(words):
            raise TlkitError(
                f"--labels {listing(unknown)} tell a model nothing, because zero-shot classification needs class "
                "names in words. Describe each as NAME=DESCRIPTION."
            )
        task.label_space.take(list(words), settings.label_map or {}, spelled_as=[])
        if len(set(task.labels)) < len(words):
            raise TlkitError("--label-map can't join classes of --labels. Give them one name and one description.")
        task.words = list(words.values())
        task.restore({})
        self.take_options(dict(settings))
        task._read(pretrained, settings)

    def describe(self, data: Split) -> str:
        return f"zero-shot among {len(self.task.labels):,} classes {self.task._how}, {super().describe(data)}"

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        super().check_pairs(has_pairs, False)


class OneLabelPredicting(ZeroShotPredicting, ClassifyPredicting):
    pass


class SeveralLabelsPredicting(ZeroShotPredicting, MultiLabelPredicting):
    pass


class _ZeroShot(SequenceTask):
    PredictOptions: ClassVar[Any] = ZeroShotOptions
    words: Sequence[str] = ()  # of each label
    template: str | None = None

    @classmethod
    def _option_names(cls) -> list[str]:
        return ["template", "top_k", "long_text"]

    def state(self) -> dict[str, Any]:
        return {"words": list(self.words), "several": self.label_kind.several}

    def _logits(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        raise NotImplementedError

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        from scipy.special import expit, softmax

        logits = self._logits(example, windows, outputs).astype(np.float64)
        return super().decode(example, windows, [(expit if self.label_kind.several else softmax)(logits)[None]])


class _Entailment(_ZeroShot):
    """Asks an NLI model whether the text entails a sentence about each class."""

    activation: Any = None
    _how = "by entailment"

    def _read(self, pretrained: StoredModel, settings: Any) -> None:
        self._yes, self._no = entailment_outputs(pretrained.labels) or (0, 0)
        self._hypotheses = [(self.template or HYPOTHESIS).replace("{}", words) for words in self.words]
        if 2 * max(map(len, self.tokens.texts(self._hypotheses))) > self.tokens.capacity(2):
            raise TlkitError(f"A class of --labels takes over half of a window of {self.tokens.max_length} tokens.")

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        asked = [Example(example.text, hypothesis) for example in examples for hypothesis in self._hypotheses]
        encoded, numbers = iter(super().encode(asked, training=False)), np.arange(len(self.words))[:, None]
        return [[replace(window, slots=at) for at in numbers for window in next(encoded)] for _ in examples]

    def _logits(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        """A long text is scored by the window that entails the most."""
        rows, logits = np.concatenate(outputs), np.full(len(self.words), -np.inf)
        scores = rows[:, self._yes] - rows[:, self._no] * self.label_kind.several
        np.maximum.at(logits, np.concatenate([np.asarray(window.slots) for window in windows]), scores)
        return logits


class NearnessTraining(SequenceTraining):
    task: _Nearness

    def reopen(self, runtime: Any, pretrained: Any) -> Any:
        from tlkit.features.sentence_vectors import class_texts, class_vectors

        task, alone = self.task, replace(runtime, processes=ProcessGroup())
        network = runtime.encoder(pretrained, task._layers)
        words = [*task.words, *REFERENCES]
        texts = [task.template.replace("{}", x) for x in words] if task.template else class_texts(words)
        with quietly():
            vectors = np.concatenate([x.prediction for x in infer(network, task._embed, map(Example, texts), alone)])
        task._classes = vectors if task.template else class_vectors(vectors)
        return network


class _Nearness(_ZeroShot):
    """Sets the text's vector beside that of each class's words."""

    head = "none"
    training: Any = NearnessTraining()
    _how = "by the nearest class"
    _classes: np.ndarray  # the vectors of the classes, and then of the references

    def _read(self, pretrained: Any, settings: Any) -> None:
        if self.long_text == "cut":
            raise TlkitError("An embedder reads all of a long text. Leave out --long-text.")
        flags = pooling_flags(pretrained) | {"max_length": settings.max_length}
        encoder = Encoder(EmbedderSettings.parse(flags), pretrained)
        self.tokens, self._layers, self._embed = encoder.tokens, encoder.layers, encoder.task("sentence", Splitter(), 1)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return self._embed.encode([Example(example.text) for example in examples], training=False)

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self._embed.reduce(outputs, batch)

    def _reduce_array(self, outputs: np.ndarray, windows: Sequence[Window]) -> np.ndarray:
        return reduced(self._embed, outputs, windows)

    def _logits(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        vector = self._embed.decode(Example(example.text), windows, outputs)[0]
        cosines, references = np.split(self._classes @ vector, [len(self.words)])
        deviations = (cosines - references.mean()) / max(references.std(), 1e-6)
        return SHARPNESS * (deviations - max(1, STANDS_OUT * np.log(len(self.words))))


class EntailedClass(_Entailment, Classify):
    predicting = OneLabelPredicting()


class EntailedClasses(_Entailment, MultiLabel):
    predicting = SeveralLabelsPredicting()


class NearestClass(_Nearness, Classify):
    predicting = OneLabelPredicting()


class NearClasses(_Nearness, MultiLabel):
    predicting = SeveralLabelsPredicting()


def entailment_outputs(labels: list[str]) -> tuple[int, int] | None:
    """Return the outputs for entailment and for its opposite, if these are the labels of an NLI model."""
    starts = (("entail",), ("contra", "not_entail", "non_entail", "not entail", "non-entail"))
    yes, no = ([at for at, label in enumerate(labels) if label.casefold().startswith(x)] for x in starts)
    return (yes[0], no[0]) if len(yes) == len(no) == 1 else None


def zero_shot_task(model: Any, several: bool) -> type[Task]:
    """Return the task by which a checkpoint classifies with no training, or refuse one that can't."""
    if model.head == "sequence" and entailment_outputs(model.labels):
        return EntailedClasses if several else EntailedClass
    has_no_labels = model.head in ("none", "masked_lm", "causal_lm") and not model.record.probe
    if has_no_labels and (model.is_embedder or model.head == "none"):
        return NearClasses if several else NearestClass
    if model.head in ("causal_lm", "seq2seq_lm"):
        raise TlkitError(f"{model.name} writes text, so it needs a --prompt with {{text}} in it beside --labels.")
    own = f"has labels of its own, {listing(model.labels)}" if model.head != "masked_lm" else "is neither"
    raise TlkitError(
        f"--labels needs a sentence embedder or an NLI model, and {model.name} {own}. Leave out --model to have one "
        "chosen, or leave out --labels."
    )
