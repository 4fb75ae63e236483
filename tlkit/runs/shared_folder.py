"""The claim of a job of several runs on its --out, which other calls of the same job may share.

With --overwrite, the runs are trained in a hidden folder, and replace the old result together when all are finished.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tlkit.config.fields import Location
from tlkit.config.recipes import NOT_STORED, stored_values
from tlkit.errors import TlkitError
from tlkit.files import REPLACEMENT, write_json
from tlkit.reports.record import read_record
from tlkit.runs import contents
from tlkit.runs.folder import check_claim, remove_unfinished
from tlkit.runs.identity import settings_digest
from tlkit.runs.locks import active_calls, is_being_written, shared_lock, taking_turns
from tlkit.runs.multi_run import MultiRun, RunSpec
from tlkit.runs.swap import finish_swap, in_the_way, link_files, refuse_foreign, staging_folder, swap

SIZES = ("seeds", "trials")  # Calls of one job may ask for different numbers of runs.


class SharedFolder:
    def __init__(self, job: MultiRun) -> None:
        job.work_in(job.settings.out)
        self.job, self.out, self.overwrite = job, job.settings.out, job.settings.overwrite
        self.runs = {run.folder: run for run in job.runs}  # in the places that they have in the end
        self.call = settings_digest(sorted(map(job.name, job.runs)))[:12]
        self.replacement = self.out / f"{REPLACEMENT}{self.call}"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold --out, and point the job at the folder that it is to train in."""
        with shared_lock(self.out, self._job_digest(), self.call) as self.lock:
            with taking_turns(self.out):
                finish_swap(self.out)
                self._check()
                if self._needs_replacement():
                    self._prepare_replacement()
                self._write_job(self.job.out, [])
            yield

    def publish(self) -> bool:
        """Swap a finished replacement in. Return whether runs stayed beside it, which its summary does not cover."""
        if self.job.out == self.out:
            return False
        with taking_turns(self.out):
            staying, old = self._staying(), self._replaced()
            with staging_folder(self.out) as staging, taking_turns(self.replacement):
                link_files(contents.owned_files(self.replacement), self.replacement, staging)
                self._write_job(staging, staying)
                swap(self.out, old)
            others = self._other_calls()
            if self.call not in others:
                shutil.rmtree(self.replacement)
            if not (others or staying or self.job.is_array_task):
                remove_unfinished(self.out)
        return bool(staying)

    def _write_job(self, folder: Path, others: list[Path]) -> None:
        names = {run.relative_to(self.out).as_posix() for run in (*self.runs, *others)}
        own = self.job.settings.model_fields_set - type(self.job.runs[0].settings).model_fields.keys()
        settings = {name: x for name, x in stored_values(self.job.settings, self.out).items() if name in own}
        earlier = contents.read_job(folder)
        if (job := {"runs": sorted(names.union(earlier["runs"])), "settings": settings}) != earlier:
            write_json(folder / contents.JOB, job)

    def _job_digest(self) -> str:
        """Identify what calls must agree on to share the folder. Independent results agree only on the command."""
        job, schema = self.job, type(self.job.settings)
        free = {*job.may_differ, *NOT_STORED, *SIZES, "revision"}
        names = [name for name in schema.model_fields if name not in free and not schema.marker(name, Location)]
        shared = [job.settings.model_dump(mode="json", include=set(names)), job.runs[0].inputs, self.overwrite]
        return settings_digest(schema.__name__, [] if job.has_independent_parts else shared)[:12]

    def _other_calls(self) -> list[str]:
        return [call for _, call in active_calls(self.out, besides=self.lock)]

    def _check(self) -> None:
        """Refuse a folder that holds other work, before anything is written."""
        out, settings, names = self.out, self.job.settings, list(self.job.summary_files)
        check_claim(out, contents.RUN, names, settings, self._replaced() if self.overwrite else set())
        inside = [f"{run.relative_to(out).as_posix()}/{contents.JOB}" for run in self.runs if self.overwrite]
        refuse_foreign(out, in_the_way(out, inside))
        for folder in {*self.runs, *(run.parent for run in self.runs)} - {out}:
            check_claim(folder, contents.RUN, names, settings, set())
        for folder in {out, *(run.parent for run in self.runs)}:
            record = read_record(folder)
            is_single = record.task or contents.checkpoint_files(folder)
            if is_single and not (self.overwrite and folder == out):
                remedy = ", or pass --overwrite" if folder == out else ""
                raise TlkitError(
                    f"{folder} holds a single run, not a summary of several. Choose another --out{remedy}."
                )
        for folder in [] if self.overwrite else self._existing():
            if not self.job.keeps(folder) and (difference := self._difference(folder)):
                raise TlkitError(
                    f"{folder} {difference}. Choose another --out, or pass --overwrite to replace the whole result."
                )

    def _existing(self) -> list[Path]:
        beside = (path for parent in {run.parent for run in self.runs} for path in contents.run_folders(parent))
        return sorted({*contents.run_folders(self.out), *beside, *filter(contents.run_files, self.runs)})

    def _difference(self, folder: Path) -> str | None:
        """Say why the run in `folder` is not one of this job's, or return None if it is."""
        if folder in self.runs:
            return self.job.difference(self.runs[folder], folder, same_seed=True)
        like = next((run for run in self.runs.values() if _series(run.folder) == _series(folder)), None)
        return self.job.difference(like, folder, same_seed=False) if like else "belongs to another kind of job"

    def _staying(self) -> list[Path]:
        """List the runs that --overwrite leaves: independent results, and those of an array job's other tasks."""
        shared = self.job.is_array_task or self._other_calls()
        return [
            folder
            for folder in self._existing()
            if folder not in self.runs
            and (self.job.keeps(folder) or is_being_written(folder) or (shared and not self._difference(folder)))
        ]

    def _replaced(self) -> set[Path]:
        staying = self._staying()
        kept = set().union(*map(contents.run_files, staying))
        for summary in {folder.parent for folder in staying if self.job.keeps(folder)}:
            kept |= contents.owned_files(summary)
        return contents.owned_files(self.out).union(*map(contents.run_files, self.runs)) - kept

    def _needs_replacement(self) -> bool:
        holds_work = bool(contents.kind_of(self.out) or self._existing())
        if self.replacement.exists():
            return self.overwrite or not holds_work
        return self.overwrite and holds_work and self.call not in self._other_calls()

    def _prepare_replacement(self) -> None:
        """Drop the runs that a stopped call made with other settings, and carry over what need not be redone."""
        job, is_new = self.job, not self.replacement.exists()
        self.replacement.mkdir(exist_ok=True)
        job.work_in(self.replacement)
        for run, earlier in zip(job.runs, self.runs, strict=True):
            if is_new:
                link_files(self._reusable(run, earlier), self.out, self.replacement)
            elif job.difference(run, run.folder, same_seed=True):
                shutil.rmtree(run.folder)

    def _reusable(self, run: RunSpec, folder: Path) -> set[Path]:
        if not read_record(folder):
            return contents.checkpoint_files(folder)
        spared = run.long and not self.job.difference(self.runs[folder], folder, same_seed=True)
        return contents.run_files(folder) if spared else set()


def _series(folder: Path) -> tuple[Path, str]:
    """Identify the runs that differ only in their numbers, such as seed-1 and seed-2."""
    return folder.parent, "".join(character for character in folder.name if not character.isdigit())
