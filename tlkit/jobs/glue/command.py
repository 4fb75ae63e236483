"""`tlkit glue`."""

from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from tlkit.config.training import GlueSettings
from tlkit.console import is_first_process, quietly, warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Split
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError
from tlkit.files import final_path, read_json
from tlkit.jobs.glue.submission import FOR_PREDICTION, check_replaceable, write_submission
from tlkit.jobs.signatures import with_settings
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.pages import REPORT, Section, report_page
from tlkit.reports.record import METRICS, Record, read_record, write_record
from tlkit.reports.results import Run
from tlkit.reports.tables import glue_rows
from tlkit.runs.commands import settings_class
from tlkit.runs.contents import run_folders
from tlkit.runs.folder import summary_folder
from tlkit.runs.identity import digest
from tlkit.runs.multi_run import MultiRun, RunSpec
from tlkit.runs.running import run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import runs_in, summarise
from tlkit.tasks.glue import GLUE, read_glue
from tlkit.training.finetuning import fit, plan_finetuning
from tlkit.training.fit import run_folder

NOT_AVERAGED = "wnli"  # as in the BERT paper: its dev set is adversarial to its training set


@with_settings("glue")
def glue(**flags: Any) -> Run:
    """Fine-tune and score on GLUE tasks, skipping those that are finished."""
    settings: Any = settings_class("glue").parse(flags)
    if settings.tasks is None and not isinstance(settings.data, str):
        raise TlkitError("Data in memory is for one task. Name it with `tasks`.")
    if settings.push_to_hub and len(settings.tasks or GLUE) > 1:
        raise TlkitError("--push-to-hub uploads one model. Name one task with --tasks.")
    if settings.submission is None:
        return _run(settings)
    check_replaceable(settings.submission)
    asks_for_no_run = flags.keys() <= {"out", "submission", "data", "quiet", *FOR_PREDICTION}
    finished = asks_for_no_run and read_record(settings.out).tasks
    metrics = read_json(settings.out / METRICS) if finished else _run(settings).metrics
    if is_first_process():
        with quietly(settings.quiet):
            data = settings.data if "data" in flags else None
            metrics["submission"] = write_submission(settings, settings.submission, data)
    return Run(settings.out, metrics)


def _run(settings: GlueSettings) -> Run:
    for name in settings.tasks or GLUE:
        if run_folders(settings.out / name):
            settings = with_stored_settings(settings, "glue", f"{name}/seed-*", {"seed"}, shares_chosen=False)
            break
    return run_multiple(_Glue, settings, model=settings.tasks[0] if settings.tasks else "")


class _Glue(MultiRun):
    has_independent_parts = True

    def __init__(self, settings: GlueSettings) -> None:
        super().__init__(settings)
        pretrained = PretrainedModel.of(settings)
        model = {"model": pretrained.fingerprint()}
        self.data: dict[Any, tuple[dict[str, Split], dict[str, Any]]] = {}
        for name in settings.tasks or GLUE:
            folders = {self.out / name / f"seed-{seed}" for seed in self.seeds}
            splits: dict[str, Split] = {}
            if current_processes().broadcast(settings.overwrite or not folders <= set(runs_in(self.out / name))):
                splits = read_glue(settings.data, name)
            for split in splits.values():  # a fault in the last task's files should not wait for the first eight
                count_examples(split, labels=True, warns=False)
            self.data[name] = splits, model | {x: digest(split) for x, split in splits.items() if x in ("train", "dev")}

    def list_runs(self) -> list[RunSpec]:
        runs = []
        for (name, (splits, inputs)), seed in product(self.data.items(), self.seeds):
            folder, own = (
                self.out / name / f"seed-{seed}",
                self.own_settings(type(self.settings), tasks=[name], seed=seed),
            )
            runs.append(RunSpec(folder, "glue", own, partial(_train, name, folder, splits), inputs))
        return runs

    def keeps(self, folder: Path) -> bool:
        """Each task is a result of its own."""
        return folder.parent.name in GLUE.keys() - self.data.keys()

    def after(self, run: RunSpec) -> None:
        self.summarise()

    def summarise(self) -> dict[str, Any]:
        own = {run.folder.parent.name for run in self.runs}
        for name in (name for name in own if runs_in(self.out / name)):
            settings = self.settings.model_copy(update={"tasks": [name]})
            summarise(
                self.out / name,
                GLUE[name].task,
                "glue",
                settings,
                partial(_official, self.out / name, GLUE[name].metrics),
            )
        tasks = {name: read_json(self.out / name / METRICS) for name in GLUE if read_record(self.out / name)}
        averaged = [name for name, summary in tasks.items() if name != NOT_AVERAGED and not summary["held_out"]]
        scores = [tasks[name]["score"] for name in averaged]
        metrics = {"dev": {"average": fmean(scores)} if scores else {}, "averaged": averaged, "tasks": tasks}
        sections = [Section("Scores", tables=[glue_rows(metrics)]), Section("Each task's report", runs=list(tasks))]
        with summary_folder(self.out) as staging:
            write_record(staging, Record(tasks=list(tasks)), metrics)
            page = report_page(final_path(self.out).name, "GLUE dev scores, as means over seeds.", sections)
            (staging / REPORT).write_text(page, encoding="utf-8")
        return metrics


def _train(name: str, folder: Path, splits: dict[str, Split], settings: GlueSettings, recorded: dict[str, Any]) -> Run:
    if name == "mnli" and "dev_mismatched" not in splits:
        warn("MNLI's mismatched dev set was not found, so only the matched set is scored.")
    task_class, best_by = GLUE[name].task, GLUE[name].metrics[0]
    with run_folder(settings, folder) as claimed:
        return fit(plan_finetuning("glue", settings, task_class, splits, recorded, best_by=best_by), claimed)


def _official(folder: Path, official: list[str], metrics: dict[str, Any]) -> dict[str, Any]:
    return {
        "official": official,
        "score": fmean(metrics[split][name] for split in metrics["std"] for name in official),
        "held_out": read_record(folder / metrics["best"]).held_out,
    }
