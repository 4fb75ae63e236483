"""A task made from labelled data: everything up to loading the weights, so that a mistake costs seconds."""

from dataclasses import dataclass

from tlkit.config.settings import ModelSettings
from tlkit.config.transfer import TransferSettings
from tlkit.console import say, warn
from tlkit.data.examples import Split
from tlkit.data.holdout import hold_out
from tlkit.data.lengths import measure
from tlkit.engine.runtime import Runtime
from tlkit.errors import TlkitError, listing, quoted, suggestion
from tlkit.jobs.census import Census, census, check_context
from tlkit.jobs.labelled import inspect
from tlkit.jobs.scoring import Scorer
from tlkit.models.checkpoint import Checkpoint
from tlkit.tasks.base import ScoredTask

OPTIONS = {"best_by", "positive_label", "metric", "label_separator"}  # the settings that are keywords of `study`


@dataclass(frozen=True)
class Study:
    checkpoint: Checkpoint
    scorer: Scorer
    splits: dict[str, Split]  # train, dev, and any others to score at the end
    counts: dict[str, Census]
    best_by: str
    held_out: bool = False  # whether dev was taken from train


def study(
    settings: ModelSettings,
    kind: type[ScoredTask],
    splits: dict[str, Split],
    *,
    best_by: str | None = None,
    positive_label: str | None = None,
    metric: list[str] | None = None,
    label_separator: str = ",",
) -> Study:
    runtime, inspection = Runtime.of(settings), inspect(kind, splits, label_separator)
    for finding in inspection.findings:
        if not finding.stops:
            warn(str(finding))
    if errors := [str(finding) for finding in inspection.findings if finding.stops]:
        raise TlkitError("\n".join(errors))
    counts, checkpoint = inspection.counts, Checkpoint(settings.model, settings.trust_remote_code, seq2seq=True)
    checkpoint.check_suits(kind.head)
    tokens = checkpoint.tokens(settings.max_length, kind.default_length)
    given, held_out = list(splits.values()), "dev" not in splits
    if held_out:
        train, dev = hold_out(splits["train"], kind.strata)
        splits = {**splits, "train": train, "dev": dev}
        counts |= {name: census(splits[name], labels=True, warns=False) for name in ("train", "dev")}
        say(f"No dev data: holding out {counts['dev'].examples:,} examples of train, about a tenth.")
    task = kind.for_training(tokens, splits["train"], checkpoint)
    task.learn(splits["train"])
    task.configure(dict(settings))
    task.extend_vocabulary(splits["train"], frozen=isinstance(settings, TransferSettings) and settings.fixes_embeddings)
    for split in given:
        if unknown := measure(split, tokens)[1].get("unknown_tokens"):
            warn(str(unknown))
    check_context(getattr(settings, "context", None), counts["train"], splits["train"].name)
    others = sorted(splits.keys() - {"train"})
    splits = {"train": splits["train"]} | {
        name: task.conform(splits[name]) if counts[name].labelled else splits[name] for name in others
    }
    scorer = Scorer(task, runtime, positive_label, metric)
    best_by = best_by or kind.best_by
    if best_by != kind.best_by or positive_label or metric:
        _try_scoring(scorer, splits["dev"], best_by)
    return Study(checkpoint, scorer, splits, counts, best_by, held_out)


def _try_scoring(scorer: Scorer, dev: Split, best_by: str) -> None:
    """Score the gold labels against themselves, so that a wrong name does not surface after an epoch."""
    gold = [example.label for example in dev]
    scores = scorer.scores(list(map(scorer.task.perfect, gold)), gold)
    names = [name for name, value in scores.items() if isinstance(value, float)]
    if best_by not in names:
        raise TlkitError(f"--best-by {quoted(best_by)} is not one of {listing(names)}.{suggestion(best_by, names)}")
