"""`tlkit pretrain`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from tlkit.config.settings import PretrainSettings
from tlkit.console import say, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.data.splits.corpus import hold_out_documents
from tlkit.data.text.documents import documents
from tlkit.data.text.new_words import LEAST_OCCURRENCES, fragmented_words
from tlkit.engine.distributed.launch import launch
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing
from tlkit.metrics.criterion import Criterion
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.record import Run
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.tasks.language_models.base import LanguageModel
from tlkit.tasks.language_models.clm import Clm
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.language_models.nsp import MlmNsp, no_head
from tlkit.training.corpus import read_corpus, text_reader
from tlkit.training.fit import Fit, fit
from tlkit.training.scoring import Scorer
from tlkit.training.setup import TrainingSetup


def pretrain(**flags: Any) -> Run:
    """Continue language modelling on your own text. The keywords are the command's flags."""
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


def _objective(settings: PretrainSettings, pretrained: PretrainedModel) -> str:
    return settings.objective or ("clm" if pretrained.is_decoder else "mlm")


def pretraining_task(settings: PretrainSettings, pretrained: PretrainedModel) -> LanguageModel:
    if _objective(settings, pretrained) == "clm":
        pretrained.check_suits("clm")
        if settings.whole_word or settings.add_words:
            raise TlkitError("--whole-word and --add-words are for masked language models.")
        return Clm(pretrained.tokens(settings.max_length, Clm.default_length))
    pretrained.check_suits("mlm")
    pairs = settings.objective == "mlm+nsp"
    if pairs and pretrained.config.model_type != "bert":
        raise no_head(pretrained)
    tokens = pretrained.tokens(settings.max_length, Mlm.default_length)
    return (MlmNsp if pairs else Mlm)(tokens, settings.mask_rate, settings.whole_word)


def _prepare(settings: PretrainSettings, cleanup: ExitStack) -> Fit:
    runtime, pretrained = Runtime.of(settings), PretrainedModel.of(settings)
    task = pretraining_task(settings, pretrained)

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
    recorded: dict[str, Any] = {"held_out": settings.dev is None, "objective": _objective(settings, pretrained)}
    if settings.add_words and isinstance(task, Mlm):
        recorded["added_words"] = _add_words(task, train, settings.add_words)
    setup = TrainingSetup(pretrained, Scorer(task, runtime), splits, counts, Criterion.built_in(task.best_by))
    return Fit("pretrain", settings, settings.out, setup, score_before=True, recorded=recorded)


def _add_words(task: Mlm, train: Split, count: int) -> list[str]:
    words = fragmented_words(train, task.tokens, count)
    if len(words) < count:
        warn(f"--add-words {count}: only {len(words):,} words are in pieces and occur {LEAST_OCCURRENCES} times.")
    say(f"New tokens: {listing(words)}.")
    task.add_words(words)
    return list(words)
