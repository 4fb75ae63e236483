"""Setting up continued pretraining, and choosing its open settings from the model, the corpus and the budget.

docs/reference/pretraining.md states these rules.
"""

import math
from dataclasses import replace
from typing import Any, cast

from tlkit.data.checks.counts import ExampleCounts, count_examples
from tlkit.data.examples import Split, chunks
from tlkit.engine.runtime import Runtime
from tlkit.metrics.evaluation import Evaluation
from tlkit.models.pretrained import PretrainedModel
from tlkit.prediction.scoring import Scorer
from tlkit.reports.results import Run
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.language_models.settings import PretrainSettings
from tlkit.training.averaging import average_with_start
from tlkit.training.defaults import DEV_SCORES
from tlkit.training.fit import RunFolder, RunPlan, begin, write_model
from tlkit.training.head_warm_up import warm_up_head
from tlkit.training.lineage import Lineage
from tlkit.training.run_files import write_reports
from tlkit.training.setup import TrainingSetup
from tlkit.training.sizes import learning_rate, smallness
from tlkit.training.speed import tokens_per_second
from tlkit.training.trained_model import TrainedModel

BASE_RATE, HIGHEST_RATE = 5e-5, 2e-3
BASE_TOKENS = 1_000_000  # that a model of base size reads by default; a smaller one learns less from each
MOST_EPOCHS = 40
PASSES_OVER_A_SELECTION = 4
START_SHARE, SEVERAL_PASSES = 0.4, 3
STEPS = 4000  # A longer run takes larger steps, and not more of them.
TOKENS_IN_A_STEP = 1024, 32_768
BLOCKS_IN_A_STEP = 16  # where the user sets the schedule
SCORING_SHARE = 0.1  # of the time that training takes
SHARE_FOR_STEPS = 0.85  # of a budget in minutes; the rest is for scores and checkpoints


def _smallness(pretrained: PretrainedModel) -> float:
    return smallness(pretrained.config.hidden_size, pretrained.config.num_hidden_layers)


def usual_tokens(pretrained: PretrainedModel) -> int:
    """Return the budget of a run that is given none."""
    return round(BASE_TOKENS * math.sqrt(_smallness(pretrained)))


def given_tokens(settings: PretrainSettings, max_length: int) -> int | None:
    """Return the budget that --max-tokens or --max-steps sets, the latter as if every block were full."""
    in_a_step = (settings.batch_size or BLOCKS_IN_A_STEP) * max_length
    return settings.max_tokens or (settings.max_steps and settings.max_steps * in_a_step)


def tokens_to_select(settings: PretrainSettings, pretrained: PretrainedModel, max_length: int) -> int:
    """Return the size of a selection. Without a given budget, --epochs may have been chosen from that size."""
    if budget := given_tokens(settings, max_length):
        return math.ceil(budget / (settings.epochs or PASSES_OVER_A_SELECTION))
    return math.ceil(usual_tokens(pretrained) / PASSES_OVER_A_SELECTION)


def set_up_pretraining(
    settings: PretrainSettings,
    pretrained: PretrainedModel,
    splits: dict[str, Split],
    counts: dict[str, ExampleCounts],
    lineage: Lineage,
) -> TrainingSetup:
    task = settings.task_for(pretrained)
    task.initialize(data := TrainingData(splits["train"], pretrained, dict(settings)))
    scorer = Scorer(task, Runtime.of(settings, pretrained))
    return TrainingSetup(
        pretrained, scorer, splits, counts, task.scoring.criterion(task.best_by), data, lineage=lineage
    )


def fit(plan: RunPlan, folder: RunFolder) -> Run:
    """Train, score and write the run. The starting weights are the first to beat."""
    settings, setup, start = plan.settings, plan.setup, begin(plan, folder)
    trained, scored = TrainedModel(settings, folder.out, setup, setup.windows), list(setup.splits)[1:]
    if setup.pretrained.new_weights:
        trained.loop = warm_up_head(trained.network, setup, trained.store, trained.loop, is_done=bool(start.stored))
    metrics = trained.scores_before(start, scored)
    progress = trained.train(start, chooses=True, start_scores=Evaluation(metrics["before"], []))
    dev = progress.best
    if progress.best_step and (share := cast(PretrainSettings, settings).start_share):
        dev = average_with_start(trained.model, setup, share, metrics["before"]["loss"], dev, trained.score)
        trained.summary["averaged"] = dev is not progress.best
    for name in scored:
        evaluation = dev if name == "dev" else trained.score(name)
        evaluation = evaluation if evaluation.predictions else trained.score(name)  # It is the start that was kept.
        metrics[name] = setup.scorer.reported(evaluation, setup.splits[name])
    if staging := folder.staging:
        lineage = setup.lineage.after(setup.splits["train"], has_labels=False)
        record = write_model(plan, folder.out, staging, trained, start, lineage)
        write_reports(staging, folder.out, plan.command, settings, record, metrics, [], setup.task)
    return Run(folder.out, metrics)


def pretraining_speed(settings: PretrainSettings, corpus: Split) -> float:
    """Measure the tokens that are trained on in a second, on the first documents of `corpus`."""
    first = next(chunks(corpus))
    sample = replace(corpus, read=lambda: first)
    plain = settings.for_a_sample()
    counts = {"train": count_examples(sample, labels=False, warns=False)}
    setup = set_up_pretraining(plain, PretrainedModel.of(settings), {"train": sample}, counts, Lineage())
    return tokens_per_second(plain.model_copy(update=open_settings(plain, setup)), setup)


def with_minutes_as_tokens(settings: PretrainSettings, corpus: Split) -> PretrainSettings:
    """Where --max-minutes is the only budget, set --max-tokens to what this machine can read in that time."""
    if not settings.max_minutes or settings.epochs or settings.max_steps or settings.max_tokens:
        return settings
    tokens = pretraining_speed(settings, corpus) * settings.max_minutes * 60 * SHARE_FOR_STEPS
    return settings.model_copy(update={"max_tokens": math.ceil(float(f"{tokens:.2g}"))})


def planned_tokens(settings: PretrainSettings, pretrained: PretrainedModel, corpus: float, block: float) -> float:
    """Return the tokens that a run will read of a `corpus` of so many, whose mean `block` is given too."""
    if settings.max_steps or settings.max_tokens:
        return settings.max_tokens or (settings.max_steps or 0) * (settings.batch_size or BLOCKS_IN_A_STEP) * block
    return corpus * (settings.epochs or min(MOST_EPOCHS, max(1, round(usual_tokens(pretrained) / corpus))))


def open_settings(settings: PretrainSettings, setup: TrainingSetup) -> dict[str, Any]:
    """Return a value for each setting that was left open."""
    task: Any = setup.task
    store = setup.data.windows(task)
    block = store.tokens / len(store)
    tokens = planned_tokens(settings, setup.pretrained, store.tokens, block)
    repeats, smaller = tokens >= SEVERAL_PASSES * store.tokens, _smallness(setup.pretrained)
    # The higher rate first raises the held-out loss, and it takes several passes to win that back.
    rate = float(f"{min(HIGHEST_RATE, BASE_RATE * smaller):.2g}") if repeats else learning_rate(BASE_RATE, smaller)
    values = {"learning_rate": rate, **task.choose_settings(setup.data, repeats=repeats)}
    if not (settings.max_steps or settings.max_tokens):
        values["epochs"] = round(tokens / store.tokens)
    forgets = repeats and not (settings.lora_rank or setup.pretrained.is_decoder)
    values["start_share"] = START_SHARE if forgets else 0.0
    if settings.epochs or settings.max_steps:
        values["batch_size"] = BLOCKS_IN_A_STEP
    else:
        in_a_step = min(max(tokens / STEPS, TOKENS_IN_A_STEP[0]), TOKENS_IN_A_STEP[1])
        values["batch_size"] = max(1, round(in_a_step / (task.tokens.max_length if settings.pack else block)))
        sized = settings.model_copy(update={"batch_size": settings.batch_size or values["batch_size"]})
        steps = tokens / block / (sized.sized(block, task.tokens.max_length).batch_size or 1)
        values["eval_every"] = math.ceil(steps / _dev_scores(setup, tokens / store.tokens)) + 1
    return {name: value for name, value in values.items() if getattr(settings, name) is None}


def _dev_scores(setup: TrainingSetup, epochs: float) -> int:
    """Return how often to score the held-out text, which costs about half as much as training on it."""
    share = setup.counts["dev"].examples / setup.counts["train"].examples if "dev" in setup.counts else 1
    return max(1, min(DEV_SCORES, int(SCORING_SHARE * epochs / (share / 2))))
