"""`tlkit pretrain`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from tlkit.console import say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.data.splits.corpus import hold_out_documents
from tlkit.data.text.documents import documents
from tlkit.engine.distributed.launch import launch
from tlkit.engine.runtime import Runtime
from tlkit.jobs.signatures import with_settings
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.results import Run
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.language_models.settings import PretrainSettings
from tlkit.training.corpus import read_corpus, text_reader
from tlkit.training.fit import Fit, fit
from tlkit.training.scoring import Scorer
from tlkit.training.setup import TrainingSetup


@with_settings("pretrain")
def pretrain(**flags: Any) -> Run:
    """Continue language modelling on your own text."""
    return launch(pretrain_here, with_stored_settings(PretrainSettings.parse(flags), "pretrain"))


def pretrain_here(settings: PretrainSettings, recorded: dict[str, Any] | None = None) -> Run:
    with ExitStack() as cleanup:
        run = fit(settings, settings.out, lambda: _prepare(settings, cleanup), recorded)
    if run.metrics["dev"]["perplexity"] >= run.metrics["before"]["perplexity"]:
        remedy = "Try more text or a lower --learning-rate."
        warn(f"Held-out perplexity did not fall, so {settings.out} holds the weights that it started from. {remedy}")
    if settings.general_dev is not None:
        before, after = (run.metrics[name]["perplexity"] for name in ("general_before", "general"))
        say(f"Perplexity on the general text went from {before:.2f} to {after:.2f} ({after / before - 1:+.1%}).")
    return run


def _prepare(settings: PretrainSettings, cleanup: ExitStack) -> Fit:
    runtime, pretrained = Runtime.of(settings), PretrainedModel.of(settings)
    task = settings.task_for(pretrained)

    def read(source: Any, name: str) -> Split:
        return documents([text_reader(settings).read(source, labels=False, name=name, split="dev")])

    train = read_corpus(settings, task.tokens, cleanup)
    whole = count_examples(train, labels=False)
    if settings.dev is not None:
        dev = read(settings.dev, "dev")
    else:
        train, dev = hold_out_documents(train)
        say("No dev text: holding out about a tenth of the text, or of a sample of a large corpus.")
    splits = {"train": train, "dev": dev}
    if settings.general_dev is not None:
        splits["general"] = read(settings.general_dev, "general_dev")
    counts = {"train": whole} | {name: count_examples(splits[name], labels=False) for name in list(splits)[1:]}
    if settings.dev is None:  # A single document gives a part of itself.
        counts["train"] = replace(whole, examples=max(1, whole.examples - counts["dev"].examples))
    recorded: dict[str, Any] = {"held_out": settings.dev is None, "objective": settings.objective_for(pretrained)}
    task.initialize(data := TrainingData(train, pretrained, dict(settings)))
    setup = TrainingSetup(pretrained, Scorer(task, runtime), splits, counts, task.criterion(task.best_by), data)
    return Fit("pretrain", settings, settings.out, setup, recorded)
