"""`tlkit pretrain`."""

from dataclasses import replace
from typing import Any

from tlkit.config.settings import PretrainSettings
from tlkit.console import say, warn
from tlkit.data.documents import documents
from tlkit.data.examples import Split
from tlkit.data.holdout import hold_out
from tlkit.data.sources import Reader
from tlkit.engine.runtime import Runtime
from tlkit.jobs.census import census
from tlkit.jobs.fit import Fit, fit
from tlkit.jobs.launch import launch
from tlkit.jobs.scoring import Scorer
from tlkit.jobs.study import Study
from tlkit.models.checkpoint import Checkpoint
from tlkit.reports.record import Run
from tlkit.tasks.mlm import Mlm


def pretrain(**flags: Any) -> Run:
    """Continue masked language modelling on your own text. The keywords are the command's flags."""
    return launch(_pretrain, PretrainSettings.parse(flags))


def _pretrain(settings: PretrainSettings) -> Run:
    run = fit(settings, settings.out, lambda: _prepare(settings))
    if run.metrics["dev"]["perplexity"] >= run.metrics["before"]["perplexity"]:
        warn("Held-out perplexity did not fall. Try more text or a lower --learning-rate, or keep the base model.")
    return run


def _prepare(settings: PretrainSettings) -> Fit:
    runtime, reader = Runtime.of(settings), Reader.of(Mlm.shape, settings)
    reader = replace(reader, documents=settings.unit is None)

    def read(sources: list[Any], name: str) -> Split:
        return documents([reader.read(source, labels=False, name=name, split=name) for source in sources])

    train = read(settings.train or [], "train")
    census(train, labels=False, warns=False)
    checkpoint = Checkpoint(settings.model, settings.trust_remote_code)
    task = Mlm(checkpoint.tokens(settings.max_length, Mlm.default_length), mask_rate=settings.mask_rate)
    if settings.dev is not None:
        dev = read([settings.dev], "dev")
    elif _has_two_texts(train):
        train, dev = hold_out(train, Mlm.strata)
        say("No dev text: holding out about a tenth of the documents.")
    else:
        dev = replace(train, found=f"the training text itself; {train.found}")
        warn("The text is one document, so none can be held out: perplexity is on the training text. Give --dev.")
    splits = {"train": train, "dev": dev}
    counts = {name: census(split, labels=False) for name, split in splits.items()}
    return Fit(
        "pretrain",
        settings,
        settings.out,
        Study(checkpoint, Scorer(task, runtime), splits, counts, Mlm.best_by),
        score_before=True,
        recorded={"held_out": settings.dev is None, "mask_rate": settings.mask_rate},
    )


def _has_two_texts(split: Split) -> bool:
    texts = (example.text.casefold().split() for example in split)
    first = next(texts)
    return any(text != first for text in texts)
