"""Distillation: a trained model labels text, and a smaller one learns from that beside the labelled data.

The teacher's predictions are of words and characters, so the two models need not share a tokenizer.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, cast

from tlkit.config.fields import Location
from tlkit.console import quietly, say, silently
from tlkit.data.cache import SEAL, entry, is_current, make_room, open_entry, write_entry
from tlkit.data.checks.counts import count_examples
from tlkit.data.content import derived
from tlkit.data.examples import Example, Split
from tlkit.data.text.decontamination import Decontaminator
from tlkit.engine.distributed.process_group import ProcessGroup
from tlkit.errors import TlkitError, listing
from tlkit.features.sentence_vectors import SHARED_SETTINGS
from tlkit.files import checksum
from tlkit.models.onnx.exported import ExportedModel
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import is_export, is_own
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.ranking import VectorScorer
from tlkit.prediction.scoring import Scorer
from tlkit.reports.card import public_name
from tlkit.runs.commands import settings_class
from tlkit.runs.identity import digest, settings_digest
from tlkit.tasks.base.task import Task
from tlkit.tasks.zero_shot import entailment_outputs
from tlkit.training.unlabelled.text import unlabelled_text

FIRST_DOCUMENT = 2**40  # of the unlabelled text, so that none has the number of a labelled one
CHECKED_ROWS = 300  # on which numbered classes are checked against the teacher's order
RENAMING = "--label-map renames the data's labels, and --teacher-label-map the teacher's."
MOST_CLASSES = 20  # whose probabilities are kept for a text


class Teacher:
    def __init__(self, settings: Any, task_class: type[Task], splits: dict[str, Split]) -> None:
        self._settings, self._task_class, self._splits = settings, task_class, splits
        self.predictor = open_like(settings, settings.teacher, task_class, settings.teacher_label_map)
        self.labelled = train = splits["train"]
        task = self.predictor.task
        if task.name != task_class.name:
            raise TlkitError(
                f"--teacher {settings.teacher} is for the task {task.name}, and this is {task_class.name}."
            )
        try:
            self.predictor.check_predicts()
            self._names = self._spellings(train)
        except TlkitError as error:
            raise TlkitError(f"--teacher {settings.teacher} does not fit the data. {error} {RENAMING}") from None
        self._text = cast(Split, unlabelled_text(settings, task_class.label_kind, train))
        pairs = count_examples(self._text, labels=False).pairs
        if pairs != (next(iter(train)).pair is not None):
            raise TlkitError("Only one of train and --unlabelled has pairs of texts. Give both the same columns.")
        self.predictor.check_pairs(pairs)

    def _spellings(self, train: Split) -> dict[str, str]:
        """Return train's name for each of the teacher's labels, or refuse labels that do not match."""
        predictor, task, names = self.predictor, self.predictor.task, dict[str, str]()
        with silently(True):
            aligned = task.label_space.align(train)
        for given, matched in zip(train, aligned, strict=True):
            names |= zip(task.label_space.names(matched), task.label_space.names(given), strict=False)
        if unknown := sorted(names.keys() - task.label_space.renamable(task.labels)):
            raise TlkitError(
                f"{train.name} has {listing(unknown)}, and the teacher has {listing(task.labels)}, so it would "
                "teach the student to miss those. If they only have other names, rename them."
            )
        if names and all(name.isdecimal() for name in names.values()):
            every = -(-count_examples(train, labels=True, warns=False).examples // CHECKED_ROWS)
            rows = list(islice(aligned, 0, None, every))
            task.label_space.check_alignment(
                [x.prediction for x in predictor.results(rows, len(rows))], replace(train, read=lambda: rows)
            )
        return names

    @cached_property
    def _left_out(self) -> set[int]:
        """The numbers of the texts that are empty, or that hold a text of train, dev or test however it is spaced."""
        cleaner, numbers = Decontaminator(x for split in self._splits.values() for x in split), set[int]()
        for at, example in enumerate(self._text):
            before = cleaner.removed.places
            if not (cleaner(example.text) + cleaner(example.pair or "")) or cleaner.removed.places > before:
                numbers.add(at)
        if numbers:
            say(f"Leaving out {len(numbers):,} texts of {self._text.name} that are empty or hold a labelled text.")
        return numbers

    @cached_property
    def digest(self) -> str:
        return settings_digest(self.predictor.pretrained.fingerprint(), digest(self._text))

    @cached_property
    def _predictions(self) -> Path:
        """A file of this job's own with a line for each text. The cache keeps a copy for other runs."""
        predictor, text, self._scratch = self.predictor, self._text, tempfile.TemporaryDirectory(prefix="tlkit-")
        how = (
            self.digest,
            predictor.labels,
            predictor.runtime.precision,
            predictor.task.state(),
            predictor.task.tokens.max_length,
        )
        path, cached = Path(self._scratch.name, "predictions"), entry([text], lambda: how, ".json")
        if predictor.runtime.processes.all_reduce_max(not (cached and _copied(cached, path))):
            total = count_examples(text, labels=False, warns=False).examples
            say(f"Labelling {total:,} texts ({text.description}) with {predictor.pretrained.name}.")
            with path.open("w", encoding="utf-8") as file:
                file.writelines(f"{json.dumps(x.prediction)}\n" for x in predictor.results(text, total))
            predictor.unload()
            if cached and not is_current([text]):
                raise TlkitError(f"{text.name} changed while it was being labelled. Run the command again.")
            with suppress(OSError), path.open("rb") as lines:  # A cache that can't be written only costs time.
                if cached:
                    write_entry(cached, partial(shutil.copyfileobj, lines))
                    make_room(besides=cached)
        return path

    def extended(self, train: Split) -> Split:
        """Return `train` with the teacher's examples after it. No text of train, dev or test is among those."""
        left_out, path = self._left_out, self._predictions

        def taught() -> Iterator[Example]:
            with path.open(encoding="utf-8") as lines:
                for at, (example, line) in enumerate(zip(self._text, lines, strict=True)):
                    if at not in left_out:
                        document = None if example.document is None else FIRST_DOCUMENT + example.document
                        own = replace(example, document=document, source=None)
                        yield self._task_class.taught(own, json.loads(line), self._names)

        names, count = dict.fromkeys(train.class_names), 0
        for example in taught():
            names |= dict.fromkeys(self._task_class.label_space.names(example))
            count += 1
        if not count:
            raise TlkitError(
                f"{self._text.name} has no text that the labelled data lacks, so there is nothing to teach."
            )
        sources = [train.read, self._text.read, *(split.read for split in self._splits.values())]
        return replace(
            train,
            read=derived(
                lambda: (x for part in (train, taught()) for x in part),
                sources,
                "taught",
                checksum(path),
                self.digest,
                self.predictor.labels,
            ),
            description=f"{train.description}; with {count:,} texts of {self._text.public_name}, model-labelled",
            class_names=list(names) if train.class_names else [],
        )


def _copied(cached: Path, path: Path) -> bool:
    """Copy an entry out of the cache, and tell whether it was there and whole."""
    with suppress(OSError), open_entry(cached) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target)
        target.truncate(target.tell() - SEAL)
        return True
    return False


def open_like(settings: Any, model: Any, task_class: type[Task], label_map: dict[str, str] | None = None) -> Predictor:
    """Open a trained model on the job's device. An export has a device and a precision of its own."""
    own = None if task_class.__module__.startswith("tlkit.") else task_class
    flags = {name: getattr(settings, name) for name in SHARED_SETTINGS if name != "fast"}
    flags |= {"device": "auto", "precision": "auto"} if is_export(str(model)) else {}
    flags |= {"top_k": MOST_CLASSES} if "top_k" in task_class.PredictOptions.model_fields else {}
    if getattr(settings, "labels", None) and model == settings.teacher and _needs_labels(settings):
        flags |= {"labels": settings.labels, "multi_label": task_class.label_kind.several}
    return Predictor(settings_class("load", own).parse({"model": model, "task": own, "label_map": label_map, **flags}))


def _needs_labels(settings: Any) -> bool:
    """Tell a teacher that classifies zero-shot from one that was trained for these classes."""
    name = str(settings.teacher)
    if is_own(name):
        return False
    model = ExportedModel(name) if is_export(name) else PretrainedModel(name, settings.trust_remote_code, seq2seq=True)
    is_nli = entailment_outputs(model.labels) and not entailment_outputs(list(settings.labels))
    return bool(is_nli) if model.head == "sequence" else not model.record.labels


def beside(
    teacher: Predictor, student: Path, settings: Any, task_class: type[Task], splits: dict[str, Split]
) -> dict[str, Any]:
    """Return the scores, size and speed of the teacher and of the saved `student`, each as `evaluate` runs it."""
    with quietly():
        own = open_like(settings, student, task_class)
        name = public_name(teacher.pretrained.name, Location(hub=True))
        return {"teacher": {"name": name} | _measured(teacher, splits), "student": _measured(own, splits)}


def _measured(predictor: Predictor, splits: dict[str, Split]) -> dict[str, Any]:
    alone = replace(predictor.runtime, processes=ProcessGroup())  # Only the process that writes is here.
    has_vectors = predictor.task.training.trains_vectors  # Scoring those takes the time of a search too.
    kind = VectorScorer if has_vectors else Scorer
    scorer, network = kind(predictor.task, alone, through=predictor.probed), predictor.network
    scores, seconds, examples = {}, 0.0, 0
    for name, split in splits.items():
        gold = split if has_vectors else predictor.task.label_space.align(split)
        total, started = count_examples(gold, labels=not has_vectors, warns=False).examples, time.perf_counter()
        scores[name] = {x: y for x, y in scorer(network, gold, total).scores.items() if isinstance(y, float)}
        seconds, examples = seconds + time.perf_counter() - started, examples + total
    speed = examples / seconds if examples and not has_vectors else None
    return {"scores": scores, "bytes": predictor.pretrained.size(), "examples_per_second": speed}
