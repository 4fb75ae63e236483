"""`tlkit predict`."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlkit.config.prediction import PredictSettings
from tlkit.console import say
from tlkit.data.checks.counts import check_context, count_examples
from tlkit.data.examples import Example, Split
from tlkit.data.formats.standoff.brat import write_brat
from tlkit.data.inputs import as_examples
from tlkit.data.reader import Reader
from tlkit.data.splits.finding import one_split
from tlkit.data.tables import kinds
from tlkit.engine.distributed.launch import launch
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError
from tlkit.jobs.predict.files import BRAT, check_output, write_predictions
from tlkit.jobs.predict.labelled import labelled_rows
from tlkit.jobs.predict.least_sure import least_sure
from tlkit.jobs.signatures import with_settings
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.scoring import warn_of_caveats
from tlkit.reports.results import Predictions
from tlkit.runs.commands import inference_settings
from tlkit.runs.folder import annotations_folder, result_file
from tlkit.runs.identity import check_same_input, columns_digest, digest, fingerprint, reads_whole_rows
from tlkit.runs.journal import journal_for

STANDARD_INPUT = "-"


@with_settings("predict")
def predict(**flags: Any) -> Predictions | Path:
    """Return the predictions in input order or, with `out`, the file that holds them."""
    return launch(_predict, inference_settings("predict", flags))


def _predict(settings: PredictSettings) -> Predictions | Path:
    out, processes = settings.out, current_processes()
    if out is None:
        with opened(settings) as (predictor, source, total):
            return Predictions(predictor.stream(source, total, source.name))
    if not processes.is_main_process:
        with opened(settings) as (predictor, source, total):
            next(
                predictor.results(source, total, skip=processes.broadcast(0), everywhere=False), None
            )  # all of its share
        return out
    with ExitStack() as stack:
        staging = stack.enter_context(_claimed(out, settings))
        predictor, source, total = stack.enter_context(opened(settings))
        if Path(source.name).resolve() == out.resolve():  # It is an earlier output, which is named as a split is.
            raise TlkitError(f"--out {out} holds this job's own --data, which would be lost. Choose another --out.")
        check_output(out, predictor.task, source)
        with journal_for(out, _fingerprint(predictor, source)) as journal:
            if journal.count:
                say(f"Going on after the {journal.count:,} of {total:,} examples that are done.")
            for result in predictor.results(source, total, skip=processes.broadcast(journal.count), everywhere=False):
                journal.add({"prediction": result.prediction, "cut": result.truncated})

            def predictions() -> Iterator[dict[str, Any]]:
                return (entry["prediction"] | ({"truncated": True} if entry["cut"] else {}) for entry in journal)

            warn_of_caveats(predictor.task, predictions(), source.name)
            if staging:
                write_brat(staging, zip(source, predictions(), strict=True))
            else:
                write_predictions(out, predictor.task, source, predictions)
    return out


def _claimed(out: Path, settings: PredictSettings) -> AbstractContextManager[Path | None]:
    """Claim a file or, for BRAT, a folder, of which the staging folder is given."""
    if out.suffix != BRAT:
        return result_file(out, settings, overwrite=settings.overwrite)
    return annotations_folder(out, settings)


@contextmanager
def opened(settings: PredictSettings) -> Iterator[tuple[Predictor, Split, int]]:
    with tempfile.TemporaryDirectory() as scratch:
        data = settings.data
        if isinstance(data, str) and data == STANDARD_INPUT:  # it is read more than once
            data = Path(scratch, "standard input")
            processes = current_processes()
            with data.open("wb") as file:
                while block := processes.broadcast(sys.stdin.buffer.read(2**22) if processes.is_main_process else b""):
                    file.write(block)

        def read(reader: Reader) -> Iterable[Example]:
            if settings.text is not None:
                return map(Example, settings.text)
            return reader.read(data, labels=False, split=settings.split)

        predictor = Predictor(settings, read)
        predictor.check_predicts()
        if settings.text is not None:
            texts: Any = list(zip(settings.text, settings.pair, strict=True)) if settings.pair else settings.text
            if settings.choices is not None:
                if predictor.task.label_kind is not kinds.CHOICE:
                    raise TlkitError(f"--choices does not apply to a model whose task is {predictor.task.name}.")
                texts = [(*(text if settings.pair else [text]), settings.choices) for text in texts]
            source = predictor.with_entities(Split("the input", lambda: as_examples(texts, predictor.task.label_kind)))
        else:
            reader = Reader.of(predictor.task.label_kind, settings)
            if settings.out and settings.out.suffix == BRAT:
                reader = replace(reader, unit=reader.unit or "file")
            source = predictor.read(reader, one_split(data, settings.split, settings.config), labels=False)
        count = count_examples(source, labels=False)
        predictor.check_pairs(count.pairs)
        predictor.task.predicting.check_inputs(source)
        if settings.text is None:
            say(f"data: {source.name}: {count.examples:,} examples ({source.description})")
            if next(iter(source)).words is not None:  # a raw text is a document by itself
                check_context(getattr(settings, "context", None), count, source.name)
        predictor.announce(source)
        check_same_input(predictor.pretrained, source)
        total = count.examples
        if settings.least_sure:
            source = least_sure(predictor, source, total, settings.least_sure)
            total = sum(1 for _ in source)
        predictor.labelled = labelled_rows(predictor)
        yield predictor, source, total


def _fingerprint(predictor: Predictor, source: Split) -> str:
    """Return a digest of all that a prediction depends on."""
    task = predictor.task
    options = [
        task.labels,
        task.state(),
        task.tokens.max_length,
        *task.predicting.options(),
    ]
    settings, labelled = predictor.settings, Split("", lambda: predictor.labelled)
    options += ["explained", digest(labelled)] if settings.explain else []
    options += ["confidence"] if settings.min_score is not None and predictor.scope else []
    options += [columns_digest(source, type(task))] if reads_whole_rows(type(task)) else []
    return fingerprint(predictor.pretrained.fingerprint(), predictor.runtime.precision, options, digest(source))
