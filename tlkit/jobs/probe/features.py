"""The features that probes are trained on: the frozen encoder's, or static word vectors."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.probe import ProbeSettings
from tlkit.console import say
from tlkit.data.examples import Example, Split, chunks
from tlkit.data.formats.vectors import read_vectors
from tlkit.data.text.words import Splitter
from tlkit.engine.inference import infer
from tlkit.features.probes.model_stack import ModelStack
from tlkit.features.store import META, FeatureStore
from tlkit.features.writer import check_space, size_in_words, writing_store
from tlkit.files import checksum
from tlkit.runs.identity import digest, fingerprint
from tlkit.tasks.probed import Stacked
from tlkit.training.setup import TrainingSetup

SPLITS = ("train", "dev")


@dataclass(frozen=True)
class Features:
    key: str  # of all that they depend on
    layers: list[int]
    stores: dict[str, FeatureStore]

    @property
    def encoder(self) -> dict[str, Any]:
        """The size of what gave them, and its speed on train."""
        return self.stores["train"].meta["encoder"]

    def attached(self, name: str, split: Split) -> Split:
        """Return each example with the range of its rows as its `source`."""
        offsets = self.stores[name].offsets

        def read() -> Iterator[Example]:
            return (replace(x, source=range(offsets[at], offsets[at + 1])) for at, x in enumerate(split))

        return replace(split, read=read)


def encoder_features(
    setup: TrainingSetup, stack: ModelStack, frozen: Stacked, layers: list[int], settings: ProbeSettings, work: Path
) -> Features:
    """Each encoder runs once over train and dev, unless `work` holds the result."""
    runtime, task, shape = setup.runtime, frozen.task, (len(layers), stack.width)
    reading = [task.state(), [x.max_length for x in stack.tokens], frozen.pool and (frozen.pool, frozen.head)]
    data = [digest(setup.splits[name]) for name in SPLITS]
    models = [model.fingerprint() for model in stack.models]
    key = fingerprint(models, runtime.precision, settings.dtype, layers, reading, data)
    folder = work / f"features-{key}"
    if missing := [name for name in SPLITS if not (folder / name / META).exists()]:
        gathered = (chunk for name in SPLITS for chunk in chunks(frozen.gather(setup.splits[name])))
        encoded = (windows for chunk in gathered for windows in frozen.members[0].encode(chunk, training=False))
        rows = sum(window.outputs for windows in encoded for window in windows)
        size = rows * shape[0] * shape[1] * np.dtype(settings.dtype).itemsize
        say(f"features: {rows:,} rows of {shape[0]} x {shape[1]} {settings.dtype}, {size_in_words(size)}")
        check_space(folder, size, "Choose fewer --features, or a --cache on another disk.")
        network = stack.networks(runtime, layers)
    for name in missing:
        with writing_store(folder / name, key, shape, settings.dtype) as writer:
            options = {"total": setup.counts[name].examples, "title": f"Extracting {name}", "skip": writer.examples}
            started, left = time.monotonic(), setup.counts[name].examples - writer.examples
            for result in infer(network, frozen, setup.splits[name], runtime, **options):
                writer.add(result.prediction, {})
            encoder = {"parameters": stack.parameters, "examples_a_second": left / (time.monotonic() - started)}
            writer.finish({"layers": layers, "encoder": encoder})
    return Features(key, layers, {name: FeatureStore(folder / name) for name in SPLITS})


def static_features(setup: TrainingSetup, frozen: Stacked, path: Path, work: Path) -> tuple[Features, float]:
    """Store static word vectors, and return them with the share of words that have one. The others get zeros."""
    splitter = getattr(frozen.task, "splitter", Splitter())

    def words(example: Example) -> list[str]:
        return splitter.words(example) + splitter.words(Example(example.pair or ""))

    counts = Counter(word for name in SPLITS for example in setup.splits[name] for word in words(example))
    vectors = read_vectors(path, counts)
    known = sum(counts[word] for word in vectors) / counts.total()
    unknown = np.zeros_like(next(iter(vectors.values())))
    say(f"static vectors: {path}: {len(unknown)} numbers each, for {known:.1%} of the words")
    data = [digest(setup.splits[name]) for name in SPLITS]
    key = fingerprint(checksum(path), data, frozen.pool and (frozen.pool, frozen.head))
    folder = work / f"static-{key}"
    for name in (name for name in SPLITS if not (folder / name / META).exists()):
        with writing_store(folder / name, key, (1, len(unknown)), "float32") as writer:
            for at, example in enumerate(setup.splits[name]):
                rows = np.array(
                    [vectors.get(word, unknown) for word in words(example)] or [unknown] * bool(frozen.pool)
                )
                if frozen.pool and frozen.head == "linear":
                    rows = (rows.max if frozen.pool == "max" else rows.mean)(0, keepdims=True)
                if at >= writer.examples:
                    writer.add(rows, {})
            writer.finish({"layers": [0]})
    return Features(key, [0], {name: FeatureStore(folder / name) for name in SPLITS}), known
