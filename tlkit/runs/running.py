"""Carrying out a job of several runs: claiming its folder, dealing its runs out, and summing them up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tlkit.console import is_first_process, quietly, say, silently, warning_once
from tlkit.engine.distributed.launch import launch, launch_apart, started_processes
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.tracking import check_trackers
from tlkit.reports.record import model_folder
from tlkit.reports.results import Run
from tlkit.runs.multi_run import MultiRun
from tlkit.runs.shared_folder import SharedFolder
from tlkit.runs.upload import prepare_repository, upload


def run_multiple(job_class: type[MultiRun], settings: Any, *arguments: Any, model: str = "") -> Run:
    """Run the job `job_class(settings, *arguments)`. `model` is the folder below --out that --push-to-hub uploads."""
    check_trackers(settings.log_to)
    with quietly(settings.quiet), warning_once():
        repository = settings.push_to_hub and is_first_process() and prepare_repository(settings.push_to_hub)
        if settings.processes == 1 or started_processes() > 1:
            metrics = launch(_train_all, settings, job_class, arguments)
        else:
            metrics = _train_in_processes(settings, job_class, arguments)
        if repository:
            upload(model_folder(settings.out / model), repository, type(settings))
    return Run(settings.out, metrics)


@contextmanager
def _claimed(job: MultiRun) -> Iterator[Callable[[], Any]]:
    """Claim --out for `job`, and yield the function that sums up its runs and puts them in place."""
    processes, folder = current_processes(), SharedFolder(job)
    with folder.claim() if processes.is_main_process else nullcontext():
        job.work_in(processes.broadcast(job.out))
        for run in filter(job.is_finished, job.runs):
            say(f"{job.name(run)}: finished already")
        job.announce()

        def finish() -> Any:
            metrics = job.collect()
            if processes.broadcast(processes.is_main_process and folder.publish()):
                job.work_in(job.settings.out)
                metrics = job.collect()
            return metrics

        yield finish


def _train_all(settings: Any, job_class: type[MultiRun], arguments: tuple[Any, ...]) -> Any:
    job = job_class(settings, *arguments)
    with _claimed(job) as finish:
        job.work(job.runs)
        return finish()


def _train_in_processes(settings: Any, job_class: type[MultiRun], arguments: tuple[Any, ...]) -> Any:
    job = job_class(settings, *arguments)
    with _claimed(job) as finish:
        left = [at for at, run in enumerate(job.runs) if not job.is_finished(run)]
        together = [at for at in left if job.runs[at].long or len(left) == 1]
        if together:
            launch(_train_some, settings, job_class, arguments, job.out, together, False)
        if rest := [at for at in left if at not in together]:
            count = min(settings.processes, len(rest))
            launch_apart(_train_some, settings, count, job_class, arguments, job.out, rest, True)
        return finish()


def _train_some(
    settings: Any, job_class: type[MultiRun], arguments: tuple[Any, ...], out: Path, chosen: list[int], apart: bool
) -> None:
    with warning_once():
        with silently(True):  # The process that started this one has said it all.
            job = job_class(settings, *arguments)
            job.work_in(out)
        job.work([job.runs[at] for at in chosen], apart)
