"""A job of several runs, each in a folder of its own.

Any number of calls may work on one such job at once: each claims a run that is neither finished nor claimed. That is
how array jobs share an --out, and how `--processes` gives each GPU runs of its own.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tlkit.config.fields import Location, flag
from tlkit.config.recipes import MANNER, stored_values
from tlkit.config.settings import TrainSettings
from tlkit.console import is_first_process, quietly, say, silently, warning_once
from tlkit.engine.team import current_team
from tlkit.engine.tracking import check_trackers
from tlkit.errors import TlkitError, quoted
from tlkit.files import claimed, discard, taking_turns
from tlkit.jobs.identity import differences
from tlkit.jobs.launch import launch, launch_apart, started_processes
from tlkit.jobs.summary import check_summary_folder, runs_in
from tlkit.jobs.upload import prepare_repository, upload
from tlkit.reports.record import RECORD, Run, model_folder, read_record

SECONDS_BETWEEN_LOOKS = 0.5


@dataclass(frozen=True)
class Part:
    folder: Path
    settings: TrainSettings  # as its own recipe gives them
    train: Callable[[Any, dict[str, Any]], Run | None]  # takes the settings, and more for tlkit.json
    inputs: dict[str, Any]  # digests of the model and the data
    needs: "Part | None" = None
    long: bool = False  # it then gets all processes, and --overwrite spares it where nothing has changed


class Several:
    may_differ = frozenset({"seed", "fold", *MANNER})  # among runs that are summed up together

    def __init__(self, settings: Any) -> None:
        """Subclasses read and check the data here, and list the parts."""
        self.settings, self.out = settings, settings.out
        self.parts: list[Part] = []

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + (self.settings.seeds or 1))

    def summarise(self) -> Any:
        """Write the summary of all finished runs, whichever call made them, and give its metrics."""
        raise NotImplementedError

    def collect(self) -> Any:
        """Calls take turns, so the last to write has seen every run."""
        team = current_team()
        with taking_turns(self.out) if team.writes else nullcontext():
            return team.share(self.summarise() if team.writes else None)

    def after(self, part: Part) -> None:
        """In the process that wrote `part`."""

    def is_finished(self, part: Part) -> bool:
        return (part.folder / RECORD).is_file()

    def discard(self, part: Part) -> None:
        discard(part.folder)

    def own_settings(self, kind: type[TrainSettings], **changes: Any) -> Any:
        """Those of one run: what `kind` shares with this job's, with `changes`."""
        values = {name: value for name, value in self.settings if name in kind.model_fields}
        return kind.parse(values | {"seeds": None, "push_to_hub": None, "processes": 1} | changes)

    def begin(self) -> list[int]:
        """Refuse a folder that holds other work, before anything is removed. Gives the places of the parts to do."""
        check_trackers(self.settings.log_to)
        with taking_turns(self.out) if self.out.is_dir() else nullcontext():
            self._clear()
        for part in filter(self.is_finished, self.parts):
            say(f"{self._name(part)}: finished already")
        return [at for at, part in enumerate(self.parts) if not self.is_finished(part)]

    def _clear(self) -> None:
        for folder in {self.out, *(part.folder.parent for part in self.parts)}:
            check_summary_folder(folder)
        own, beside = {part.folder: part for part in self.parts}, {part.folder.parent: part for part in self.parts}
        others = {folder: part for parent, part in beside.items() for folder in runs_in(parent)}
        changed = {folder: self._change(part, folder, folder in own) for folder, part in (others | own).items()}
        for folder, change in changed.items():
            if change and not (folder in own and self.settings.overwrite):
                remedy = "pass --overwrite" if folder in own else "remove that run"
                raise TlkitError(f"{folder} {change}. Choose another --out, or {remedy}.")
        for part in self.parts:
            if self.settings.overwrite and (changed[part.folder] or not part.long):
                self.discard(part)

    def _change(self, part: Part, folder: Path, own: bool) -> str | None:
        if not (record := read_record(folder)):
            return None
        stored, kind = yaml.safe_load((folder / "recipe.yaml").read_bytes()), type(part.settings)
        for key, value in stored_values(part.settings, folder).items():
            moved = kind.marker(key, Location) and "train" in part.inputs and "inputs" in record  # digests tell
            if (
                not moved
                and (key not in self.may_differ or (own and key == "seed"))
                and stored.get(key, value) != value
            ):
                return f"was run with {flag(key)} {quoted(stored[key])}, not {quoted(value)}"
        changes = differences(record.get("inputs", {}), part.inputs)
        return f"is finished, but since then {'; '.join(changes.values())}" if changes else None

    def _name(self, part: Part) -> str:
        return part.folder.relative_to(self.out).as_posix()

    def work(self, parts: list[Part], apart: bool = False) -> None:
        """Processes that work `apart` say only when a run ends."""
        team = current_team()
        while True:
            with ExitStack() as claims:
                at = team.share(self._claim(parts, claims) if team.writes else None)
                if at is None:
                    return
                part = parts[at]
                say(f"{self._name(part)}: run {at + 1} of {len(parts)}")
                settings = part.settings.model_copy(update={"overwrite": self.settings.overwrite})
                with quietly(apart):
                    part.train(settings, {"inputs": part.inputs})
                if apart:
                    say(f"{self._name(part)}: finished")
                if team.writes:
                    with taking_turns(self.out):
                        self.after(part)

    def _claim(self, parts: list[Part], claims: ExitStack) -> int | None:
        """The next run to do. While other calls hold all that are left, it waits for them to finish or to end."""
        said = False
        while left := [at for at, part in enumerate(parts) if not self.is_finished(part)]:
            for at in left:
                part = parts[at]
                ready = part.needs is None or self.is_finished(part.needs)
                if ready and claims.enter_context(claimed(part.folder)) and not self.is_finished(part):
                    return at
                claims.close()
            if not said:
                say(f"Waiting for {self._name(parts[left[0]])}, which another process is running.")
            said = True
            time.sleep(SECONDS_BETWEEN_LOOKS)
        return None


def run_several(kind: type[Several], settings: Any, *arguments: Any, model: str = "") -> Run:
    """`kind(settings, *arguments)` is the job. `model` is the folder below --out that --push-to-hub uploads."""
    with quietly(settings.quiet), warning_once():
        repository = settings.push_to_hub and is_first_process() and prepare_repository(settings.push_to_hub)
        if settings.processes == 1 or started_processes() > 1:
            metrics = launch(_all, settings, kind, arguments)
        else:
            job = kind(settings, *arguments)
            left = job.begin()
            together = [at for at in left if job.parts[at].long or len(left) == 1]
            if together:
                launch(_some, settings, kind, arguments, together, False)
            if rest := [at for at in left if at not in together]:
                launch_apart(_some, settings, min(settings.processes, len(rest)), kind, arguments, rest, True)
            metrics = job.collect()
        if repository:
            upload(model_folder(settings.out / model), repository)
    return Run(settings.out, metrics)


def _all(settings: Any, kind: type[Several], arguments: tuple[Any, ...]) -> Any:
    job, team = kind(settings, *arguments), current_team()
    team.share(job.begin() if team.writes else None)
    job.work(job.parts)
    return job.collect()


def _some(settings: Any, kind: type[Several], arguments: tuple[Any, ...], chosen: list[int], apart: bool) -> None:
    with warning_once():
        with silently(True):  # the process that started this one has said it all
            job = kind(settings, *arguments)
        job.work([job.parts[at] for at in chosen], apart)
