"""`tlkit pretrain`."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from tlkit.config.settings import AUTO
from tlkit.console import say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.data.splits.corpus import corpus_files, hold_out_documents
from tlkit.data.splits.selection import most_like
from tlkit.data.text.documents import documents
from tlkit.data.text.language import split_sample
from tlkit.engine.distributed.launch import launch
from tlkit.engine.model_choice import ENCODER, warn_of_language, with_model
from tlkit.jobs.signatures import with_settings
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.results import Run
from tlkit.reports.summaries import selection_line
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.tasks.language_models.settings import PretrainSettings
from tlkit.training.corpus import SAMPLED_TEXTS, corpus_sample, read_corpus, sample_reader, text_reader
from tlkit.training.defaults import say_chosen
from tlkit.training.fit import RunPlan, run_folder
from tlkit.training.lineage import lineage_of
from tlkit.training.pretraining import (
    MOST_EPOCHS,
    fit,
    open_settings,
    set_up_pretraining,
    tokens_to_select,
    with_minutes_as_tokens,
)


@with_settings("pretrain")
def pretrain(**flags: Any) -> Run:
    """Continue language modelling on your own text."""
    return launch(pretrain_here, with_stored_settings(PretrainSettings.parse(flags), "pretrain"))


def pretrain_here(
    settings: PretrainSettings, recorded: dict[str, Any] | None = None, chosen: Sequence[str] = ()
) -> Run:
    """Train one run, in the processes that are already there. `chosen` names the settings that a larger job chose."""
    with ExitStack() as cleanup, run_folder(settings, settings.out) as folder:
        run = fit(_plan(settings, list(chosen), dict(recorded or {}), cleanup), folder)
    if run.metrics["dev"]["perplexity"] >= run.metrics["before"]["perplexity"]:
        remedy = "Try more text or a lower --learning-rate."
        warn(f"Held-out perplexity did not fall, so {settings.out} holds the weights that it started from. {remedy}")
    if settings.general_dev is not None:
        before, after = (run.metrics[name]["perplexity"] for name in ("general_before", "general"))
        say(f"Perplexity on the general text went from {before:.2f} to {after:.2f} ({after / before - 1:+.1%}).")
    return run


def _plan(given: PretrainSettings, chosen: list[str], more: dict[str, Any], cleanup: ExitStack) -> RunPlan:
    """Read the text, and make every choice that the settings leave open. `more` goes into the record."""
    if given.model == AUTO:
        given = with_model(given, ENCODER, corpus_sample(given))
    pretrained = PretrainedModel.of(given)
    tokens = given.task_for(pretrained).tokens
    recorded: dict[str, Any] = {"held_out": given.dev is None, "objective": given.objective_for(pretrained)}

    def read(source: Any, name: str) -> Split:
        return documents([text_reader(given).read(source, labels=False, name=name, split="dev")])

    train = read_corpus(given, tokens, cleanup)
    if given.like is None:
        count_examples(train, labels=False, warns=False)  # An empty corpus is refused before it is timed.
    warn_of_language(pretrained, split_sample(train, SAMPLED_TEXTS))
    settings = with_minutes_as_tokens(given, train)
    if settings.like is not None:
        reader, wanted = sample_reader(settings), tokens_to_select(settings, pretrained, tokens.max_length)
        files = [reader.read(x, labels=False, name="like", split="train") for x in corpus_files(settings.like)]
        selection = most_like(train, documents(files), tokens, wanted)
        train, recorded["selection"] = replace(train, read=lambda: selection.documents), selection.record()
        say(f"Keeping {selection_line(recorded['selection'])}.")
    whole, lineage = count_examples(train, labels=False), lineage_of(pretrained)
    if settings.dev is not None:
        dev = read(settings.dev, "dev")
    else:
        train, dev = hold_out_documents(train, lineage.unlabelled)
        say("No dev text: holding out about a tenth of the text, or of a sample of a large corpus.")
    if (unseen := lineage.unlabelled.unseen_rows(dev)) is not None:
        warn(f"{pretrained.name} was trained on {sum(~unseen):,} of {len(unseen):,} dev texts, which flatters it.")
    splits = {"train": train, "dev": dev}
    if settings.general_dev is not None:
        splits["general"] = read(settings.general_dev, "general_dev")
    counts = {"train": whole} | {name: count_examples(splits[name], labels=False) for name in list(splits)[1:]}
    if settings.dev is None:  # A single document gives a part of itself.
        counts["train"] = replace(whole, examples=max(1, whole.examples - counts["dev"].examples))
    setup = set_up_pretraining(settings, pretrained, splits, counts, lineage)
    values: dict[str, Any] = {}
    if settings.max_tokens and (not given.max_tokens or "max_tokens" in chosen):  # Time to spare is not used up.
        values["max_tokens"] = min(settings.max_tokens, MOST_EPOCHS * setup.windows.tokens)
    values |= open_settings(settings.model_copy(update=values), setup)
    settings = settings.model_copy(update=values)
    say_chosen(values)
    return RunPlan("pretrain", settings, setup, list(dict.fromkeys([*chosen, *values])), recorded | more)
