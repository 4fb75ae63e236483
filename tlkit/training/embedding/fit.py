"""Training an embedder, from its settings to its run folder. The starting weights are the first to beat."""

from typing import Any

import numpy as np

from tlkit.console import say, warn
from tlkit.data.examples import Split
from tlkit.data.retrieval.judged import Judged
from tlkit.features.search.ranking import BM25, HYBRID
from tlkit.metrics.evaluation import Evaluation
from tlkit.metrics.intervals import difference_interval
from tlkit.prediction.rows import stored_rows, write_predictions
from tlkit.prediction.scoring import among
from tlkit.reports.record import write_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import BETTER, UNCLEAR, WORSE, distillation_line
from tlkit.tasks.base.task import Task
from tlkit.training.averaging import move_toward_start
from tlkit.training.embedding.planning import EmbedderSetup, encode, set_up_embedder, with_open_settings
from tlkit.training.fit import RunFolder, RunPlan, begin, write_model
from tlkit.training.run_files import ADAPTER, write_reports
from tlkit.training.trained_model import TrainedModel
from tlkit.training.unlabelled.teacher import beside


def fit_embedder(
    command: str, settings: Any, task_class: type[Task], folder: RunFolder, recorded: dict[str, Any]
) -> Run:
    settings, setup = set_up_embedder(settings, task_class)
    settings, chosen = with_open_settings(settings, setup)
    plan = RunPlan(command, settings, setup, chosen, {"held_out": setup.held_out} | recorded)
    start, scored = begin(plan, folder, lambda: encode(settings, setup)), list(setup.splits)[1:]
    trained = TrainedModel(settings, folder.out, setup, setup.windows)
    before = {name: trained.score(name) for name in scored}
    after, metrics = dict(before), dict[str, Any]()
    if settings.epochs != 0:
        chooses = "dev" in scored and not setup.unfit_dev
        to_beat = (before["dev"] if setup.unseen_dev is None else trained.judge()) if chooses else None
        for name in scored[:1]:
            say(f"Before training: {name} {setup.best_by} {before[name].scores.get(setup.best_by, np.nan):.4f}")
        progress = trained.train(start, chooses=chooses, start_scores=to_beat and Evaluation(to_beat.scores, []))
        if not progress.best_step:
            warn(f"Training did not raise dev {setup.best_by}, so {folder.out} holds the weights that it started from.")
        elif settings.start_share:
            progress.best = _averaged(trained, settings.start_share, to_beat) or progress.best
        is_known = {"dev"} if chooses and setup.unseen_dev is None else set()
        after |= {x: progress.best if x in is_known else trained.score(x) for x in scored if progress.best_step}
    for name in scored:
        earlier = {key: value for key, value in before[name].scores.items() if key != BM25}
        metrics |= {"before" if name == "dev" else f"{name}_before": earlier} if settings.epochs != 0 else {}
        metrics[name] = setup.reported(name, after[name])
        if settings.epochs != 0 and (gain := _gain(setup, name, before[name], after[name])):
            metrics[name]["gain"] = gain
    if staging := folder.staging:
        rows = {name: write_predictions(staging, name, setup.splits[name], after[name].predictions) for name in scored}
        lineage = setup.trained_lineage if settings.epochs != 0 else setup.lineage
        record, task, model = (
            write_model(plan, folder.out, staging, trained, start, lineage),
            setup.task,
            setup.pretrained,
        )
        prompts = getattr(task, "prompts")._asdict()  # noqa: B009
        for place in [staging, *[staging / ADAPTER] * bool(trained.lora)]:
            model.sentence_modules.save_as_embedder(place, task.tokens.max_length, model.depth, model.width, prompts)
        if setup.imitated:
            write_record(staging, record)
            splits = {name: setup.splits[name] for name in scored}
            record.distillation = beside(setup.imitated, staging, settings, task_class, splits)
            say(distillation_line(record))
        write_reports(staging, folder.out, command, settings, record, metrics, rows.get("dev", []), task)
    return Run(folder.out, metrics)


def _averaged(trained: TrainedModel, share: float, to_beat: Evaluation | None) -> Evaluation | None:
    """Average with the starting weights, unless those then do as well on dev. Return the new dev scores, if any."""
    undo = move_toward_start(trained.model, trained.setup, share)
    dev = trained.judge() if to_beat else None
    trained.summary["averaged"] = not (dev and to_beat) or trained.setup.criterion.prefers(dev.scores, to_beat.scores)
    if trained.summary["averaged"]:
        return dev
    undo()
    return None


def _gain(setup: EmbedderSetup, name: str, before: Evaluation, after: Evaluation) -> dict[str, Any]:
    """Set the two models against each other on the rows of a split that neither was trained on."""
    split: Split = setup.splits[name]
    rows = [list(among(stored_rows(split, x.predictions), setup.unseen_rows(name))) for x in (before, after)]
    if not rows[0]:
        return {}
    first, second = map(setup.task.tally, rows)
    units = (
        np.unique([row["document"] for row in rows[0]], return_inverse=True)[1] if "document" in rows[0][0] else None
    )

    def change(score: str) -> dict[str, Any]:
        low, high = difference_interval([first], [second], score, paired=True, units=units)
        verdict = UNCLEAR if low <= 0 <= high else BETTER if low > 0 else WORSE
        return {
            "difference": second.scores()[score] - first.scores()[score],
            "interval": [low, high],
            "verdict": verdict,
        }

    score = setup.best_by if setup.best_by in first.scores() else next(iter(first.scores()))
    more = {HYBRID: change(f"{HYBRID}_{score}"), "stands_in": split.stands_in} if isinstance(split, Judged) else {}
    return {"score": score, **change(score), **more}
