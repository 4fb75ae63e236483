"""`tlkit extract`."""

import math
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.features import EmbedderSettings, ExtractSettings
from tlkit.config.fields import Location
from tlkit.config.recipes import stored_values
from tlkit.console import is_first_process, say, warn
from tlkit.data.checks.counts import check_context, count_examples
from tlkit.data.columns import Columns
from tlkit.data.examples import Split, chunks
from tlkit.data.findings import Findings
from tlkit.data.reader import Reader
from tlkit.data.retrieval.documents import DOCUMENT, read_texts
from tlkit.data.tables import kinds
from tlkit.data.tables.phrase_spans import with_targets
from tlkit.data.text.language import text_sample
from tlkit.engine.distributed.launch import launch
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.inference import Result
from tlkit.engine.model_choice import Need, with_model
from tlkit.errors import TlkitError, quoted
from tlkit.features.columns import COLUMNS, write_columns
from tlkit.features.embedder import POOLING_FLAGS, Embedder, open_model, refuse_pairs
from tlkit.features.encoder import pooling_flags
from tlkit.features.map import MAP, Colours, store_map
from tlkit.features.store import META, FeatureStore, open_features
from tlkit.features.writer import FILES, check_space, size_in_words, writing_store
from tlkit.jobs.signatures import with_settings
from tlkit.reports.card import public_name
from tlkit.reports.record import versions
from tlkit.runs.contents import STORE, UNFINISHED
from tlkit.runs.folder import result_folder, write_page
from tlkit.runs.identity import check_same_everywhere, digest, fingerprint, settings_digest
from tlkit.runs.swap import link_files

# The settings that shape a vector, beside the model, the layers, the window and the precision.
SHAPING = {"combine", "context", "word_pool", "sentence_pool", "span_pool", "normalize", "dtype"}
BYTES_TO_DESCRIBE_A_ROW = 30  # about, in rows.jsonl


@with_settings("extract")
def extract(**flags: Any) -> FeatureStore:
    """Stream contextual vectors into a feature store, and open it."""
    settings = ExtractSettings.parse(flags)
    launch(_extract, settings)
    if not is_first_process() and not (settings.out / META).exists():
        return None  # type: ignore[return-value]  # this machine does not share the folder
    return open_features(settings.out)


def _extract(settings: ExtractSettings) -> None:
    processes, work = current_processes(), settings.out / UNFINISHED
    if not processes.is_main_process:
        deque(_Extraction(settings).results(processes.broadcast(0)), maxlen=0)  # only the process that writes gets any
        return
    with result_folder(settings.out, STORE, [*FILES, COLUMNS, *[MAP] * settings.map], settings) as staging:
        extraction = _Extraction(settings)
        colours = Colours(extraction.source, settings.colour_by) if settings.map else None
        extraction.write(work)
        if colours:
            write_page(staging / MAP, store_map(FeatureStore(work), colours))
        link_files([path for name in (*FILES, COLUMNS, META) if (path := work / name).exists()], work, staging)


class _Extraction:
    def __init__(self, settings: ExtractSettings) -> None:
        self.level = "span" if settings.has_targets else settings.level
        self.source = source = _read(settings)
        count = count_examples(source, labels=False)
        refuse_pairs(count.pairs)
        check_context(settings.context, count, source.name)
        say(f"data: {source.name}: {count.examples:,} examples ({source.description})")
        is_for_search, texts = self.level == "passage", text_sample(source)
        need = Need("embedder" if is_for_search or settings.sentence_pool == "model" else "encoder")
        self.settings = settings = with_model(settings, need, texts)
        given = settings.model_dump(include=set(EmbedderSettings.model_fields), exclude_unset=True)
        if is_for_search and not given.keys() & POOLING_FLAGS:
            given = pooling_flags(open_model(settings.each_model[0])) | given
        self.embedder = embedder = Embedder(**given)
        embedder.check_language(texts)
        tasks, self.examples = embedder.tasks(self.level), count.examples
        self.task, self.models = tasks[0], list[dict[str, Any]]()
        for encoder, task in zip(embedder.encoders, tasks, strict=True):
            layers, pretrained = f"layers {', '.join(map(str, encoder.layers))}", encoder.pretrained
            features = f"{layers}, kept apart" if settings.combine == "none" else f"{settings.combine} of {layers}"
            prompt = f", after the prompt {quoted(task.prompt)}" * bool(task.prompt)
            say(f"model: {pretrained.name}: {features}{prompt}, {settings.context} context, on {embedder.runtime}")
            self.models.append(
                {"model": public_name(pretrained.name, Location(hub=True)), "revision": pretrained.revision}
                | {"layers": encoder.layers, "width": task.vectors.shape[-1], "prompt": task.prompt}
                | {"fingerprint": pretrained.source_fingerprint()}
            )
        self.shaping = {
            "layers": embedder.layers,
            "level": self.level,
            "max_length": embedder.max_length,
            **{name: getattr(embedder.settings, name, value) for name, value in settings if name in SHAPING},
            **({"dimensions": settings.dimensions} if settings.dimensions else {}),
        }
        self.job = {"model": " ".join(x["fingerprint"] for x in self.models), "data": digest(source), **self.shaping}
        if any(task.prompt for task in tasks):
            self.job["prompt"] = [task.prompt for task in tasks]
        if next(iter(source)).file is not None:
            self.job["files"] = settings_digest(*dict.fromkeys(example.file for example in source))
        check_same_everywhere(self.job)

    def results(self, done: int) -> Iterator[Result]:
        return self.embedder.stream(self.source, self.level, self.examples, skip=done, everywhere=False)

    def write(self, folder: Path) -> None:
        settings, embedder, shape = self.settings, self.embedder, self.embedder.shape(self.level)
        rows, empty = self._count()
        size = rows * (math.prod(shape) * np.dtype(settings.dtype).itemsize + BYTES_TO_DESCRIBE_A_ROW)
        say(f"store: {rows:,} rows of {' x '.join(map(str, shape))} {settings.dtype}, about {size_in_words(size)}")
        check_space(folder, size, "Choose another --out, --dtype float16, --combine sum or fewer --layers.")
        precision = embedder.runtime.precision
        with writing_store(folder, fingerprint(self.job, precision), shape, settings.dtype) as writer:
            if writer.examples:
                say(f"Going on after the {writer.examples:,} of {self.examples:,} examples that are done.")
            for result in self.results(current_processes().broadcast(writer.examples)):
                writer.add(result.prediction, result.example.origin | self.task.meaning(result.example))
            writer.finish(
                {
                    "empty_examples": empty,
                    "columns": write_columns(folder, self.source),
                    "model": " + ".join(model["model"] for model in self.models),
                    "revision": self.models[0]["revision"],
                    "models": self.models,
                    **self.shaping,
                    "precision": precision,
                    "settings": stored_values(settings, settings.out),
                    "versions": versions(),
                }
            )

    def _count(self) -> tuple[int, int]:
        """Return the rows to come, and the examples that get none."""
        rows = empty = 0
        unmatched = Findings()
        for chunk in chunks(self.source):
            for example, size in zip(chunk, self.task.sizes(chunk), strict=True):
                rows, empty = rows + size, empty + (not size)
                if self.level == "span" and not size:
                    unmatched.add("no_target", "the target does not occur, so the example has no row.", example.where)
        if self.level == "passage" and not rows:
            raise TlkitError(f"Every text of {self.source.name} is blank. Name their column with --text-column.")
        if self.level == "span" and not rows:
            raise TlkitError(f"No example of {self.source.name} holds the target. Only whole words match.")
        for finding in unmatched.values():
            warn(str(finding))
        return rows, empty


def _read(settings: ExtractSettings) -> Split:
    if settings.level == "passage":
        columns = Columns(settings.text_column, title=settings.title_column)
        return read_texts(DOCUMENT, settings.data, settings, columns, settings.split)
    source = Reader.of(kinds.UNLABELLED, settings).read(settings.data, labels=False, split=settings.split)
    if settings.has_targets:
        return with_targets(source, settings.target, settings.target_column, settings.match_case)
    return source
