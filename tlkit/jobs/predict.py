"""`tlkit predict`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

from tlkit.config.settings import PredictSettings
from tlkit.console import quietly, say
from tlkit.data.examples import Split
from tlkit.data.inputs import as_examples
from tlkit.data.sources import Reader
from tlkit.errors import TlkitError
from tlkit.jobs.census import census, check_context
from tlkit.jobs.journal import journal_for
from tlkit.jobs.prediction_files import check_output, write_predictions
from tlkit.jobs.predictor import Predictor
from tlkit.jobs.scoring import warn_truncated
from tlkit.version import __version__

STANDARD_INPUT = "-"


def predict(**flags: Any) -> list[dict[str, Any]] | Path:
    """The predictions in input order or, with `out`, the file that holds them. The keywords are the flags."""
    settings = PredictSettings.parse(flags)
    out = settings.out
    if out is None:
        with opened(settings) as (predictor, source, total):
            return list(predictor.stream(source, total, source.name))
    if out.is_dir() or (out.exists() and not settings.overwrite):
        raise TlkitError(f"{out} exists. Choose another --out, or pass --overwrite to replace a file.")
    with opened(settings) as (predictor, source, total):
        if Path(source.name).resolve() == out.resolve():
            raise TlkitError("--out is the same file as --data, which would be lost. Choose another --out.")
        check_output(out, predictor.task, source)
        with journal_for(out, _fingerprint(predictor, source)) as journal:
            if journal.count:
                say(f"Going on after the {journal.count:,} of {total:,} examples that are done.")
            for result in predictor.results(source, total, skip=journal.count):
                journal.add({"prediction": result.prediction, "cut": result.truncated})
            warn_truncated(sum(entry["cut"] for entry in journal), total, source.name, predictor.task)
            write_predictions(out, predictor.task, source, lambda: (entry["prediction"] for entry in journal))
    return out


@contextmanager
def opened(settings: PredictSettings) -> Iterator[tuple[Predictor, Split, int]]:
    with quietly(settings.quiet), tempfile.TemporaryDirectory() as scratch:
        predictor, data = Predictor(settings), settings.data
        predictor.check_predicts()
        if isinstance(data, str) and data == STANDARD_INPUT:  # it is read more than once
            data = Path(scratch, "standard input")
            with data.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        if settings.text is not None:
            texts = list(zip(settings.text, settings.pair, strict=True)) if settings.pair else settings.text
            source = Split("the input", lambda: as_examples(texts, predictor.task.shape))
        else:
            source = Reader.of(predictor.task.shape, settings).read(data, labels=False, split=settings.split)
        count = census(source, labels=False)
        predictor.check_pairs(count.pairs)
        if settings.text is None:
            say(f"data: {source.name}: {count.examples:,} examples ({source.found})")
            if next(iter(source)).words is not None:  # a raw text is a document by itself
                check_context(settings.context, count, source.name)
        predictor.announce()
        yield predictor, source, count.examples


def _fingerprint(predictor: Predictor, source: Split) -> str:
    """Of all that a prediction depends on."""
    checkpoint, task = predictor.checkpoint, predictor.task
    files = sorted(Path(checkpoint.name).glob("*")) if checkpoint.local else []
    weights = [(x.name, x.stat().st_size, x.stat().st_mtime_ns) for x in files if x.suffix in (".safetensors", ".bin")]
    options = [getattr(task, name) for name in task.options]
    job = [__version__, checkpoint.revision, weights, predictor.runtime.precision, task.labels, task.state(), options]
    digest = blake2b(repr([*job, task.tokens.max_length]).encode())
    for example in source:
        digest.update(repr((example.text, example.pair, example.words, example.document)).encode())
    return digest.hexdigest()
