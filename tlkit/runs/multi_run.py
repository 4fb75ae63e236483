"""A job of several runs, each in a folder of its own.

Any number of calls may work on one such job at once: each takes a run that is neither finished nor taken. That is how
array jobs share an --out, and how `--processes` gives each GPU runs of its own.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tlkit.config.fields import Location, Settings, flag
from tlkit.config.recipes import RECIPE, RUNTIME_SETTINGS, read_stored_recipe, stored_values
from tlkit.config.training import CHOSEN, TrainSettings
from tlkit.console import as_share_of_job, quietly, say
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import quoted
from tlkit.reports.pages import REPORT
from tlkit.reports.record import METRICS, RECORD, read_record
from tlkit.reports.results import Run
from tlkit.runs.identity import differences
from tlkit.runs.locks import run_lock, taking_turns

SECONDS_BETWEEN_LOOKS = 0.5


@dataclass(frozen=True)
class RunSpec:
    folder: Path
    command: str
    settings: TrainSettings  # as the run's own recipe gives them
    train: Callable[[Any, dict[str, Any]], Run | None]  # takes the settings, and more entries for tlkit.json
    inputs: dict[str, Any]  # digests of the model and the data
    needs: "RunSpec | None" = None
    long: bool = False  # A long run gets all processes, and --overwrite spares it where nothing has changed.


class MultiRun:
    """Subclasses read and check their data in `__init__`, and say which runs to train and how to sum them up."""

    may_differ = frozenset({"seed", "fold", *RUNTIME_SETTINGS})  # among runs that are summed up together
    summary_files: tuple[str, ...] = (METRICS, REPORT, "README.md", RECIPE)
    has_independent_parts = False  # whether calls with different settings may share --out, as those of `glue` do

    def __init__(self, settings: Any) -> None:
        self.settings, self.out = settings, settings.out
        self.runs: list[RunSpec] = []

    def list_runs(self) -> list[RunSpec]:
        """List the runs to train, in folders below `self.out`."""
        raise NotImplementedError

    def summarise(self) -> Any:
        """Write the summary of all finished runs, whichever call made them, and return its metrics."""
        raise NotImplementedError

    def announce(self) -> None:
        """Say what is to come, once --out is claimed."""

    def after(self, run: RunSpec) -> None:
        """React to the end of `run`, in the process that has just written it."""

    def keeps(self, folder: Path) -> bool:
        """Tell whether a run below --out is a result of its own, which this job neither sums up nor replaces."""
        return False

    def work_in(self, out: Path) -> None:
        self.out = out
        self.runs = self.list_runs()

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + (self.settings.seeds or 1))

    @property
    def is_array_task(self) -> bool:
        """Whether this call asks for one seed or one fold, as each task of an array job does."""
        one_seed = getattr(self.settings, "seeds", None) == 1 and "seed" in self.settings.model_fields_set
        return one_seed or getattr(self.settings, "fold", None) is not None

    def collect(self) -> Any:
        """Write the summary. Calls take turns, so the last to write has seen every run."""
        processes = current_processes()
        with taking_turns(self.out) if processes.is_main_process else nullcontext():
            return processes.broadcast(self.summarise() if processes.is_main_process else None)

    def is_finished(self, run: RunSpec) -> bool:
        return (run.folder / RECORD).is_file()

    def own_settings(self, schema: type[Settings], **changes: Any) -> Any:
        """Return the settings of one run: those that `schema` shares with this job's, with `changes`."""
        values = {name: value for name, value in self.settings if name in schema.model_fields}
        return schema.parse(values | {"seeds": None, "push_to_hub": None, "processes": 1} | changes)

    def difference(self, run: RunSpec, folder: Path, same_seed: bool) -> str | None:
        """Say how the finished run in `folder` differs from `run`, or return None if they may be summed up."""
        if not (record := read_record(folder)):
            return None
        stored = read_stored_recipe(folder, schema := type(run.settings))
        if stored["command"] != run.command:
            return f"holds a run of `{stored['command']}`"
        chosen = CHOSEN if record.training.chosen is None else record.training.chosen
        for key, value in stored_values(run.settings, folder).items():
            has_digest = schema.marker(key, Location) and "train" in run.inputs and record.inputs
            must_agree = key not in self.may_differ or (same_seed and key == "seed")
            is_open = key == "revision" or (value is None and key in chosen)
            if must_agree and not has_digest and not is_open and stored.get(key, value) != value:
                return f"was run with {flag(key)} {quoted(stored[key])}, not {quoted(value)}"
        changes = differences(record.inputs, run.inputs)
        return f"is finished, but since then {'; '.join(changes.values())}" if changes else None

    def name(self, run: RunSpec) -> str:
        return run.folder.relative_to(self.out).as_posix()

    def work(self, runs: list[RunSpec], apart: bool = False) -> None:
        """Train those of `runs` that no other call trains. Processes that work `apart` say only when a run ends."""
        with as_share_of_job(1):  # The runs share one forecast.
            self._work(runs, apart)

    def _work(self, runs: list[RunSpec], apart: bool) -> None:
        processes = current_processes()
        while True:
            with ExitStack() as locks:
                at = processes.broadcast(self._take(runs, locks) if processes.is_main_process else None)
                if at is None:
                    return
                run = runs[at]
                say(f"{self.name(run)}: run {at + 1} of {len(runs)}")
                settings = run.settings.model_copy(update={"overwrite": self.settings.overwrite})
                with quietly(apart), as_share_of_job(1 / max(1, sum(not self.is_finished(x) for x in runs))):
                    run.train(settings, {"inputs": run.inputs})
                if apart:
                    say(f"{self.name(run)}: finished")
                if processes.is_main_process:
                    with taking_turns(self.out):
                        self.after(run)

    def _take(self, runs: list[RunSpec], locks: ExitStack) -> int | None:
        """Lock the next run to train. While other calls hold all that are left, wait for them to finish or end."""
        said = False
        while left := [at for at, run in enumerate(runs) if not self.is_finished(run)]:
            for at in left:
                run = runs[at]
                ready = run.needs is None or self.is_finished(run.needs)
                if ready and locks.enter_context(run_lock(run.folder)) and not self.is_finished(run):
                    return at
                locks.close()
            if not said:
                say(f"Waiting for {self.name(runs[left[0]])}, which another process is running.")
            said = True
            time.sleep(SECONDS_BETWEEN_LOOKS)
        return None
