"""What every training job does once it has its task and its data: train, score, and write the run folder."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tlkit.config.settings import TrainSettings
from tlkit.console import say, warn
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.progress import Resumption
from tlkit.engine.tracking import check_trackers
from tlkit.metrics.tallies import Row
from tlkit.models.saving import mark_token_types, save_model
from tlkit.prediction.rows import write_predictions
from tlkit.prediction.scoring import warn_of_caveats, warn_of_counts
from tlkit.reports.record import write_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import distillation_line
from tlkit.runs.contents import RUN
from tlkit.runs.folder import result_folder
from tlkit.runs.identity import check_same_everywhere, digest, identity
from tlkit.runs.resume import resumption
from tlkit.runs.upload import prepare_repository, upload
from tlkit.training.baseline import classic_baselines, collapse_warning, majority_scores, unbeaten_warning
from tlkit.training.run_files import (
    ADAPTER,
    ADAPTER_FILES,
    RUN_FILES,
    run_record,
    write_adapter,
    write_reports,
)
from tlkit.training.setup import TrainingSetup
from tlkit.training.trained_model import TrainedModel, train_model
from tlkit.training.transfer import check_transfer


def fit(
    settings: TrainSettings, out: Path, prepare: Callable[[], "Fit"], recorded: dict[str, Any] | None = None
) -> Run:
    """Train a run into `out`.

    `prepare` reads the data. It is called once the folder is ours, so that a clash there costs no time.
    """
    check_trackers(settings.log_to)
    if not current_processes().is_main_process:
        return prepare().run(None)
    writes = RUN_FILES + (ADAPTER_FILES if settings.lora_rank else [])
    with result_folder(out, RUN, writes, settings) as staging:
        Checkpoints(out)  # This refuses a folder of checkpoints that are not tlkit's.
        job = prepare()
        repository = settings.push_to_hub and prepare_repository(settings.push_to_hub)
        run = replace(job, recorded=job.recorded | (recorded or {})).run(staging)
    if repository:
        upload(out, repository, type(settings))
    return run


@dataclass(frozen=True)
class Fit:
    command: str
    settings: TrainSettings  # as the recipe and the card give them
    out: Path
    setup: TrainingSetup
    recorded: dict[str, Any] = field(default_factory=dict)  # more for tlkit.json
    should_prune: Callable[[list[dict[str, Any]]], bool] | None = None  # asked with the history, after each dev score
    chosen: list[str] = field(default_factory=list)  # the settings that tlkit chose

    def run(self, staging: Path | None) -> Run:
        """Train, score and write the run. Only the process that writes has a `staging` folder."""
        setup, task, start = self.setup, self.setup.scorer.task, self._begin()
        store, labelled = setup.data.windows(task), task.label_kind.has_labels
        warn_of_counts(
            dict.fromkeys(task.caveats({"truncated": True}), store.truncated), setup.counts["train"].examples, "train"
        )
        task.gives_confidence = True
        scored = [name for name in list(setup.splits)[1:] if setup.counts[name].labelled or not labelled]
        trained, dev, metrics = train_model(self.settings, self.out, setup, start, scored, self.should_prune)
        baseline = majority_scores(setup, store) if labelled and "dev" in scored else {}
        baselines = classic_baselines(setup, store, scored)
        rows = {}
        for name in list(setup.splits)[1:]:
            evaluation = dev if name == "dev" and dev else trained.score(name)
            warn_of_caveats(task, evaluation.predictions if labelled else [], name)
            if name in scored:
                metrics[name] = setup.with_unseen(name, evaluation)
            if staging and labelled:
                rows[name] = write_predictions(staging, name, setup.splits[name], evaluation.predictions)
        # Where a pilot gave the dev scores, the model has been trained on those rows.
        for last in [name for name in scored if name != "dev" or setup.pilot_train is None][-1:]:
            for how, variant in task.variants().items():
                metrics[f"{last}_{how}"] = metrics[last] if variant is task else trained.score(last, variant).scores
        metrics |= {"baselines": baselines} if baselines else {}
        if staging:
            self._write(staging, trained, start, metrics, rows.get("dev", []), baseline)
        return Run(self.out, metrics)

    def _begin(self) -> Resumption:
        """Say what is about to be trained, and find the checkpoint to go on from."""
        setup, task = self.setup, self.setup.scorer.task
        check_transfer(self.settings, setup.pretrained)
        for name, split in setup.splits.items():
            say(f"{name}: {split.name}: {setup.counts[name].examples:,} examples ({split.description})")
        say(f"model: {setup.pretrained.name}, {task.describe(setup.splits['train'])}, on {setup.runtime}")
        job = identity(self.command, self.settings, setup.pretrained, setup.known_by, type(task))
        job |= {"teacher": setup.teacher.digest} if setup.teacher else {}
        check_same_everywhere(job | {"test": [digest(x) for name, x in setup.splits.items() if name not in job]})
        start = resumption(self.out, job, self.settings)
        start.notes["chosen"] = start.stored.get("chosen", []) if start.stored else self.chosen
        if start.stored:  # A run goes on scoring the class that its best score so far is of.
            task.configure({"positive_label": start.stored["progress"]["best"]["scores"].get("positive_label")})
        return start

    def _write(
        self,
        staging: Path,
        trained: TrainedModel,
        start: Resumption,
        metrics: dict[str, Any],
        dev: list[Row],
        baseline: dict[str, Any],
    ) -> None:
        setup, task, model = self.setup, self.setup.scorer.task, trained.model
        store = setup.data.windows(task)
        task.finish(model)
        if store[0].types is not None:
            mark_token_types(setup.pretrained.tokenizer, model)
        training = {"batch_size": trained.batch_size, "windows": len(store), "truncated": store.truncated}
        training["parameters"] = model.num_parameters()
        training |= {name: start.notes[name] for name in ("changes", "chosen")} | trained.summary
        record = run_record(self.command, self.settings, setup, training) | self.recorded
        if task.label_kind.has_labels:
            collapse = collapse_warning(setup, dev, metrics["dev"], baseline) if dev else None
            record |= {"baseline": baseline, "collapse": collapse}
            if not collapse and (unbeaten := unbeaten_warning(setup, metrics)):
                record["unbeaten"] = unbeaten
        if warning := record.get("collapse") or record.get("unbeaten"):
            warn(f"{self.out}: {warning}")
        lineage = setup.lineage.after(setup.splits["train"], has_labels=task.label_kind.has_labels)
        lineage.write(staging)
        if trained.lora:
            write_adapter(staging, self.out, trained.lora, setup.pretrained, task, record)
            lineage.write(staging / ADAPTER)
            trained.lora.merge()
        save_model(staging, model, setup.pretrained, task.extra_tensors(setup.pretrained, model))
        if setup.teacher:
            write_record(staging, record)
            scored = {name: split for name, split in setup.splits.items() if name in metrics}
            record["distillation"] = setup.teacher.beside(staging, scored)
            say(distillation_line(record))
        write_reports(staging, self.out, self.command, self.settings, record, metrics, dev, task)
