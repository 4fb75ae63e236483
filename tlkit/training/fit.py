"""What every training job does once it has its task and its data: train, score, and write the run folder."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tlkit.config.settings import TrainSettings
from tlkit.console import say, warn
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.memory import release_trained
from tlkit.engine.progress import Evaluation
from tlkit.engine.tracking import check_trackers
from tlkit.engine.training import train
from tlkit.models.saving import mark_token_types, save_model
from tlkit.reports.results import Run
from tlkit.runs.contents import RUN
from tlkit.runs.folder import result_folder
from tlkit.runs.identity import check_same_everywhere, digest, identity
from tlkit.runs.resume import resumption
from tlkit.runs.upload import prepare_repository, upload
from tlkit.training.baseline import collapse_warning, majority_scores
from tlkit.training.head_warm_up import warm_up_head
from tlkit.training.run_files import (
    ADAPTER_FILES,
    RUN_FILES,
    run_record,
    write_adapter,
    write_predictions,
    write_reports,
)
from tlkit.training.scoring import Scorer, warn_of_caveats, warn_of_counts
from tlkit.training.setup import TrainingSetup
from tlkit.training.transfer import apply_transfer, check_transfer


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
    Checkpoints(out)  # This refuses a folder of checkpoints that are not tlkit's.
    with result_folder(out, RUN, writes, settings) as staging:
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

    def run(self, staging: Path | None) -> Run:
        """Train, score and write the run. Only the process that writes has a `staging` folder."""
        setup, settings = self.setup, self.settings
        task, runtime = setup.scorer.task, setup.scorer.runtime
        labelled, rows = task.label_kind.has_labels, {}
        check_transfer(settings, setup.pretrained)
        for name, split in setup.splits.items():
            say(f"{name}: {split.name}: {setup.counts[name].examples:,} examples ({split.description})")
        say(f"model: {setup.pretrained.name}, {task.describe(setup.splits['train'])}, on {runtime}")
        job = identity(self.command, settings, setup.pretrained, setup.splits)
        check_same_everywhere(job | {"test": [digest(x) for name, x in setup.splits.items() if name not in job]})
        start = resumption(self.out, job, settings)
        if start.stored:  # A run goes on scoring the class that its best score so far is of.
            task.configure({"positive_label": start.stored["progress"]["best"]["scores"].get("positive_label")})
        store = setup.data.windows(task)
        examples = setup.counts["train"].examples
        warn_of_counts(dict.fromkeys(task.caveats({"truncated": True}), store.truncated), examples, "train")
        reads_pairs = store[0].types is not None
        baseline = majority_scores(setup, store) if labelled else {}
        task.gives_confidence = True
        loop = settings.sized(store.tokens / len(store), task.tokens.max_length)
        batch_size = loop.batch_size or task.batch_size(examples, len(store))
        release_trained()
        with runtime.own_randomness(settings.seed):
            model = task.load_model(setup.pretrained, **setup.pretrained.dropout_changes(settings.dropout))
            lora = apply_transfer(model, settings)
        network = runtime.network(model, task.head)

        def score(name: str = "dev", scorer: Scorer = setup.scorer) -> Evaluation:
            return scorer(network, setup.splits[name], setup.counts[name].examples, tune=name == "dev")

        loop = loop.model_copy(update={"batch_size": batch_size, "out": self.out})
        if not labelled and setup.pretrained.new_weights:
            loop = warm_up_head(network, setup, store, loop, score, is_done=start.stored is not None)
        metrics = {}
        scored = [name for name in list(setup.splits)[1:] if setup.counts[name].labelled or not labelled]
        for name in scored if task.score_before else []:
            key = "before" if name == "dev" else f"{name}_before"
            metrics[key] = start.notes[key] = (start.stored or {}).get(key) or score(name).scores
        share = setup.counts["dev"].examples / examples
        progress = train(
            network,
            task,
            store,
            loop,
            runtime,
            start,
            score=score,
            criterion=setup.criterion,
            start=None if labelled else Evaluation(metrics["before"], []),
            dev_share=share,
            should_prune=self.should_prune,
        )
        task.tune(progress.best.predictions, [example.label for example in setup.splits["dev"]])  # as at the best step
        for name in list(setup.splits)[1:]:
            evaluation = progress.best if name == "dev" else score(name)
            warn_of_caveats(task, evaluation.predictions if labelled else [], name)
            if name in scored:
                metrics[name] = setup.with_unseen(name, evaluation)
            if staging and labelled:
                rows[name] = write_predictions(staging, name, setup.splits[name], evaluation.predictions)
        for how, variant in task.variants().items():
            last, scorer = scored[-1], replace(setup.scorer, task=variant)
            metrics[f"{last}_{how}"] = metrics[last] if variant is task else score(last, scorer).scores
        if staging:
            task.finish(model)
            if reads_pairs:
                mark_token_types(setup.pretrained.tokenizer, model)
            training = {"batch_size": batch_size, "windows": len(store), "truncated": store.truncated}
            training |= {"changes": start.notes["changes"], **progress.summary()}
            record = run_record(self.command, settings, setup, training) | self.recorded
            if labelled:
                record |= {
                    "baseline": baseline,
                    "collapse": collapse_warning(setup, rows["dev"], metrics["dev"], baseline),
                }
            if record.get("collapse"):
                warn(f"{self.out}: {record['collapse']}")
            if lora:
                write_adapter(staging, self.out, lora, setup.pretrained, task, record)
                lora.merge()
            extra = task.extra_tensors(setup.pretrained, model)
            save_model(staging, model, setup.pretrained.tokenizer, extra)
            write_reports(staging, self.out, self.command, settings, record, metrics, rows.get("dev", []), task)
        return Run(self.out, metrics)
