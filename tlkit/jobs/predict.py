"""`tlkit predict`, and `tlkit.load`."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tlkit.config.settings import LoadSettings, PredictSettings
from tlkit.console import quietly, say
from tlkit.data.examples import Example, Split
from tlkit.data.inputs import as_examples
from tlkit.data.labels import are_placeholders
from tlkit.data.sources import Reader, one_split
from tlkit.engine.inference import infer
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import atomic_file, json_line
from tlkit.jobs.scoring import census, warn_truncated
from tlkit.models.checkpoint import USUAL_LENGTH, Checkpoint
from tlkit.models.network import Network
from tlkit.tasks.table import task_of


class Predictor:
    """A trained model, whoever trained it."""

    def __init__(self, settings: LoadSettings) -> None:
        self.settings = settings
        self.runtime = Runtime.of(settings)
        self.checkpoint = Checkpoint(settings.model)
        kind, record = task_of(self.checkpoint), self.checkpoint.record
        # A model does best on the window that it was trained with.
        tokens = self.checkpoint.tokens(settings.max_length, record.get("max_length", USUAL_LENGTH))
        labels, names = self.checkpoint.labels, settings.label_map or {}
        # --label-map renames the model's labels if it can, and is else left for the gold data.
        self.gold_names = {} if names.keys() <= kind.renamable(labels) else names
        if not self.gold_names:
            labels = kind.renamed_outputs(labels, names)
        self.task = kind.for_inference(tokens, labels, record)

    @property
    def labels(self) -> list[str]:
        return self.task.labels

    @cached_property
    def network(self) -> Network:
        network = self.runtime.network(self.checkpoint.load(self.task.head), self.task.head)
        network.for_inference(self.runtime.dtype)
        return network

    def announce(self) -> None:
        length = self.task.tokens.max_length
        say(f"model: {self.checkpoint.name}: {self.task.name}, windows of {length} tokens, on {self.runtime}")

    def check_pairs(self, pairs: bool) -> None:
        trained = self.checkpoint.record.get("pairs", pairs and self.task.head == "sequence")
        if trained and not pairs:
            raise TlkitError("This model was trained on pairs of texts. Give the second with --pair or --pair-column.")
        if pairs and not trained:
            raise TlkitError("This model reads single texts, and the input has pairs. Choose one with --text-column.")

    def check_predicts(self) -> None:
        if self.task.shape == "unlabelled":
            raise TlkitError(
                f"{self.checkpoint.name} is a masked language model, with no labels to predict. "
                "Train it with `tlkit finetune`, or get vectors with `tlkit extract`."
            )
        if self.gold_names:
            raise TlkitError(f"--label-map renames {listing(self.gold_names)}; the model has {listing(self.labels)}.")
        if self.task.shape == "tags" and are_placeholders(self.labels):
            raise TlkitError("This model's tags have no names. Give them with --label-map LABEL_0=O LABEL_1=B-PER ...")

    def predict(self, inputs: Any) -> list[dict[str, Any]]:
        """One result for each input: a text, a pair of texts or, for a tagger, a list of words.

        A `datasets.Dataset`, a pandas frame or a list of dicts serves too.
        """
        examples = as_examples(inputs, self.task.shape)
        for pairs in {example.pair is not None for example in examples}:
            self.check_pairs(pairs)
        with quietly(self.settings.quiet):
            return list(self.stream(examples, len(examples), "the input"))

    def stream(self, examples: Iterable[Example], total: int, name: str) -> Iterator[dict[str, Any]]:
        self.check_predicts()
        cut = 0
        options: dict[str, Any] = {
            "batch_size": self.settings.batch_size,
            "total": total,
            "title": "Predicting",
        }
        for result in infer(self.network, self.task, examples, self.runtime, **options):
            cut += result.truncated
            yield result.prediction
        warn_truncated(cut, total, name, self.task.tokens.max_length)


def load(model: str | os.PathLike[str], **flags: Any) -> Predictor:
    """Open a run folder or anyone's checkpoint. The keywords are flags of `predict`, such as `device`."""
    predictor = Predictor(LoadSettings.parse({"model": model, **flags}))
    predictor.network  # noqa: B018  (a broken checkpoint should fail here, not at first use)
    return predictor


def predictions(settings: PredictSettings) -> Iterator[dict[str, Any]]:
    with quietly(settings.quiet):
        predictor = Predictor(settings)
        predictor.check_predicts()
        if settings.text is not None:
            texts = list(zip(settings.text, settings.pair, strict=True)) if settings.pair else settings.text
            source = Split("the input", lambda: as_examples(texts, predictor.task.shape))
        else:
            reader = Reader.of(predictor.task.shape, settings)
            source = reader.read(one_split(settings.data, settings.split), labels=False)
        count = census(source, labels=False)
        predictor.check_pairs(count.pairs)
        if settings.text is None:
            say(f"data: {source.name}: {count.examples:,} examples ({source.found})")
        predictor.announce()
        yield from predictor.stream(source, count.examples, source.name)


def predict(**flags: Any) -> list[dict[str, Any]] | Path:
    """The predictions in input order or, with `out`, the file that holds them. The keywords are the flags."""
    settings = PredictSettings.parse(flags)
    if settings.out is None:
        return list(predictions(settings))
    if settings.out.suffix.lower() not in (".jsonl", ".ndjson"):
        raise TlkitError(f"--out is written as JSON Lines, so end it in .jsonl, not {quoted(settings.out.suffix)}.")
    if settings.out.is_dir() or (settings.out.exists() and not settings.overwrite):
        raise TlkitError(f"{settings.out} exists. Choose another --out, or pass --overwrite to replace a file.")
    if isinstance(settings.data, str) and Path(settings.data).resolve() == settings.out.resolve():
        raise TlkitError("--out is the same file as --data, which would be lost. Choose another --out.")
    with atomic_file(settings.out) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(map(json_line, predictions(settings)))
    return settings.out
