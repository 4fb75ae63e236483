"""Fine-tuning, from its plan to its run folder. With --refit, pilot runs come first and give the dev scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlkit.config.training import TrainSettings
from tlkit.console import as_share_of_job, say, warn
from tlkit.data.examples import Split
from tlkit.data.splits.holdout import unfair_sample
from tlkit.engine.progress import Resumption
from tlkit.metrics.evaluation import Evaluation
from tlkit.prediction.rows import write_predictions
from tlkit.prediction.scoring import among, warn_of_caveats
from tlkit.reports.record import write_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import distillation_line
from tlkit.tasks.base.task import Task
from tlkit.training.baseline import classic_baselines, collapse_warning, majority_scores, unbeaten_warning
from tlkit.training.defaults import with_defaults
from tlkit.training.dev.pilots import (
    SHARE_OF_MINUTES,
    allowing_for_all_rows,
    carried_scale,
    run_pilots,
    with_share_of_minutes,
)
from tlkit.training.dev.review import Review
from tlkit.training.fit import RunFolder, RunPlan, begin, write_model
from tlkit.training.more_labels import curve_of
from tlkit.training.run_files import write_reports
from tlkit.training.setup import set_up
from tlkit.training.trained_model import TrainedModel
from tlkit.training.unlabelled.teacher import beside

# The scope and the learning curve each read training texts again, which is to stay a small part of a short run.
TRAINED_FOR_ONE_REVIEWED, LEAST_REVIEWED = 4, 64

Pruner = Callable[[list[dict[str, Any]]], bool]  # asked with the history after each dev score, and may end the run


def plan_finetuning(
    command: str,
    settings: TrainSettings,
    task_class: type[Task],
    splits: dict[str, Split],
    recorded: dict[str, Any] | None,
    **options: Any,
) -> RunPlan:
    """Check the data, and make every choice that the settings leave open. `options` are those of `set_up`."""
    setup = set_up(settings, task_class, splits, **options)
    settings, chosen = with_defaults(settings, setup)
    return RunPlan(command, settings, setup, chosen, {"held_out": setup.held_out} | (recorded or {}))


def fit(plan: RunPlan, folder: RunFolder, should_prune: Pruner | None = None) -> Run:
    """Train, score and write the run."""
    setup, task, start = plan.setup, plan.setup.task, begin(plan, folder)
    if start.stored:
        task.training.go_on_from(start.stored["progress"]["best"]["scores"])
    scored = [name for name in list(setup.splits)[1:] if setup.counts[name].labelled]
    with as_share_of_job(1):  # The pilots and the model share one forecast.
        trained, dev, metrics = _train(plan, folder.out, start, scored, should_prune)

    trained_windows = trained.summary["steps"] * trained.batch_size
    afforded = max(LEAST_REVIEWED, trained_windows // TRAINED_FOR_ONE_REVIEWED)
    if not setup.pilots:  # The distances that pilots have found are to a sample of the usual size.
        trained.reviewer.most_windows = afforded
    rows, review = {}, Review(**start.notes["pilot"]["review"]) if setup.pilots else Review()
    for name in list(setup.splits)[1:]:
        evaluation = dev if name == "dev" and dev else trained.score(name)
        warn_of_caveats(task, evaluation.predictions, name)
        if name in scored:
            metrics[name] = setup.reported(name, evaluation)
        if name == "dev" and setup.pilots:
            metrics[name] = allowing_for_all_rows(metrics[name], setup)
        elif name == "dev":
            review = trained.reviewer.of_dev(evaluation, trained.summary["tokens"])
        if folder.staging:
            rows[name] = write_predictions(folder.staging, name, setup.splits[name], evaluation.predictions)
    # Where a pilot gave the dev scores, the model has been trained on those rows.
    for last in [name for name in scored if name != "dev" or not setup.pilots][-1:]:
        for how, variant in task.scoring.variants().items():
            metrics[f"{last}_{how}"] = metrics[last] if variant is task else trained.score(last, variant).scores
    metrics |= {"baselines": x} if (x := classic_baselines(setup, setup.windows, scored)) else {}
    trained.reviewer.find_scope(review)
    curve = curve_of(plan.settings, setup, min(trained_windows, afforded))

    if staging := folder.staging:
        baseline = majority_scores(setup, setup.windows) if "dev" in scored else {}
        collapse = collapse_warning(setup, rows["dev"], metrics["dev"], baseline) if rows.get("dev") else None
        results = {"baseline": baseline, "collapse": collapse}
        results |= {"unbeaten": unbeaten} if not collapse and (unbeaten := unbeaten_warning(setup, metrics)) else {}
        results |= {"unfair": unfair} if (unfair := "dev" in scored and unfair_sample(setup.splits["dev"])) else {}
        results |= {"learning_curve": curve} if curve else {}
        record = write_model(plan, folder.out, staging, trained, start, setup.trained_lineage, **results)
        if record.warning:
            warn(f"{folder.out}: {record.warning}")
        if setup.teacher:
            write_record(staging, record)
            splits = {name: setup.splits[name] for name in scored}
            record.distillation = beside(setup.teacher.predictor, staging, plan.settings, type(task), splits)
            say(distillation_line(record))
        shown = review.added_to(rows.get("dev", []), trained.reviewer.scope)
        write_reports(staging, folder.out, plan.command, plan.settings, record, metrics, shown, task)
    return Run(folder.out, metrics)


def _train(
    plan: RunPlan, out: Path, start: Resumption, scored: list[str], should_prune: Pruner | None
) -> tuple[TrainedModel, Evaluation | None, dict[str, Any]]:
    """Return the calibrated model, its evaluation on all of dev if known, and any scores from before training."""
    settings, setup, stored, pilot = plan.settings, plan.setup, start.stored or {}, None
    # A stopped run goes on choosing by the rows that gave its best score so far.
    start.notes["chooses_by_unseen"] = stored.get("chooses_by_unseen", True)
    setup = setup if start.notes["chooses_by_unseen"] else replace(setup, unseen_dev=None, unfit_dev="")
    if setup.pilots:
        pilot = start.notes["pilot"] = stored.get("pilot") or run_pilots(settings, out, setup)
        settings = with_share_of_minutes(settings, 1 - SHARE_OF_MINUTES)
    trained = TrainedModel(settings, out, setup, setup.windows)
    before = trained.scores_before(start, scored if setup.task.training.scored_before() else [])
    chooses = "dev" in setup.splits and not (pilot or setup.unfit_dev)
    progress = trained.train(start, chooses=chooses, should_prune=should_prune)
    if pilot:
        dev = Evaluation(**pilot["dev"])
        trained.scale_logits(carried_scale(pilot, trained))
        trained.summary |= {"pilot_seconds": pilot["seconds"], "seconds": progress.seconds + pilot["seconds"]}
    elif chooses:
        dev = progress.best if trained.calibrate() is None else trained.judge()
    else:
        trained.calibrate_without_dev()
        return trained, None, before
    if not setup.unfit_dev:  # The thresholds become those of these scores.
        predictions = among(dev.predictions, setup.unseen_dev if pilot else None)
        chosen = list(predictions), [x.label for x in among(setup.splits["dev"], setup.unseen_dev)]
        setup.scorer.tuned(*chosen)
        if calibration := setup.task.calibration:
            calibration.fit_scores(*chosen)
            dev = replace(dev, predictions=list(map(calibration.rescored, dev.predictions)))
    return trained, dev if pilot or setup.unseen_dev is None else None, before
