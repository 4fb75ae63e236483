"""`tlkit adapt`."""

import time
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.console import is_quiet, say
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.model_choice import ENCODER
from tlkit.errors import TlkitError
from tlkit.files import read_json
from tlkit.jobs.adapt.advice import advice
from tlkit.jobs.adapt.budget import Budget, finetuning_limit
from tlkit.jobs.adapt.embedder import EmbedderAdaptation
from tlkit.jobs.adapt.stages import PRETRAINED, STAGES, Stage, own_text
from tlkit.jobs.compare.comparison import comparison
from tlkit.jobs.compare.writers import comparison_section
from tlkit.jobs.finetune import Repeated, command_of, finetune_here, needs_dev
from tlkit.jobs.signatures import with_settings
from tlkit.reports.pages import Section
from tlkit.reports.record import METRICS, RECORD, read_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import ARMS, pretraining_rows, selection_line
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import listed_files
from tlkit.runs.folder import summary_folder
from tlkit.runs.multi_run import RunSpec
from tlkit.runs.running import run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import best_of, choosing_score, means_of, runs_in, summarise, with_seeds, write_summary
from tlkit.tasks.base.task import Task
from tlkit.training.run_files import drop_weights

METHOD = "Minutes are for pretraining and one fine-tuning. Each model was pretrained once; the seeds vary fine-tuning."


@with_settings("adapt")
def adapt(task: str | type[Task], **flags: Any) -> Run:
    """Measure whether more pretraining helps a task, or whether your text and your labels help an embedder."""
    task = task_for("adapt", task)
    settings: Any = settings_class("adapt", task).parse(flags)
    needs_dev(settings, "`adapt`")
    if task.training.trains_vectors:
        return run_multiple(EmbedderAdaptation, settings, task)
    if settings.dapt and settings.corpus is None:
        raise TlkitError("--dapt needs --corpus.")
    settings = with_stored_settings(settings, command_of(task), "base/seed-*", {"seed"})
    if settings.corpus is None:  # A migration may have filled these in.
        settings = settings.model_copy(update={"dapt": None})
    return run_multiple(_Adaptation, settings, task, time.time())


class _Adaptation(Repeated):
    need = ENCODER  # An embedder has no head to go on pretraining with.

    def __init__(self, settings: Any, task: type[Task], started: float) -> None:
        super().__init__(settings.model_copy(update={"max_minutes": finetuning_limit(settings)}), task)
        self.setup.check_has_dev("`adapt`")
        self.started = started

    def list_runs(self) -> list[RunSpec]:
        text, stages = own_text(self.trained_task, self.setup.splits["train"]), []
        self.stages: dict[str, RunSpec] = {}
        for arm, (_, start) in STAGES.items():
            if arm == "tapt" or self.settings.corpus is not None:
                before = self.stages[start] if start else None
                stages.append(Stage(arm, self.out / PRETRAINED / arm, before, self.settings, self.setup, text))
                self.stages[arm] = stages[-1].spec(self.inputs, lambda stage: self.budget.stage_minutes(stage))
        self.arms = [arm for arm in ARMS if arm == "base" or arm in self.stages]
        runs = []
        for arm in ("base", *self.stages):
            runs += [self.stages[arm]] if arm != "base" else []
            runs += [self._run(arm, seed) for seed in self.seeds]
        self.budget: Budget = Budget(self.settings, self.setup, stages, runs, self.started)
        return runs

    def announce(self) -> None:
        """Measuring the speed takes every process, so all ask the first whether it is worth it."""
        if current_processes().broadcast(not is_quiet() and not all(map(self.is_finished, self.runs))):
            say(" ".join(self.budget.forecast()))

    def _run(self, arm: str, seed: int) -> RunSpec:
        folder, stage = self.out / arm / f"seed-{seed}", self.stages.get(arm)
        model = {"model": stage.folder, "revision": None} if stage else {}
        settings = self.own_settings(settings_class("finetune", self.task), **model, seed=seed, out=folder)
        return RunSpec(
            folder,
            command_of(self.task),
            settings,
            partial(finetune_here, self.task),
            stage.inputs if stage else self.inputs,
            stage,
        )

    def after(self, run: RunSpec) -> None:
        if run.folder.parent.name in self.arms:
            runs = runs_in(run.folder.parent)
            self._keep_only(run.folder.parent / means_of(runs)[0], runs)

    def _keep_only(self, best: Path, runs: list[Path]) -> None:
        for run in runs if self.settings.keep == "best" else []:
            if run != best:
                drop_weights(run)

    def collect(self) -> dict[str, Any]:
        """More seeds can make a run the best after its weights have gone. It is then trained again."""
        while isinstance(summary := super().collect(), Path):
            self.work([self._run(summary.parent.name, int(summary.name.removeprefix("seed-")))])
        return summary

    def summarise(self) -> dict[str, Any] | Path:
        arms = {arm: self._summarise_arm(arm) for arm in self.arms if runs_in(self.out / arm)}
        name = arms["base"]["best_by"]
        best = best_of(
            {arm: choosing_score(metrics["dev"], name) for arm, metrics in arms.items()}, self.setup.criterion
        )
        chosen = f"{best}/{arms[best]['best']}"
        if read_record(self.out / chosen).weights_removed:
            for path in sorted(listed_files(self.out / chosen), key=lambda path: path.name != RECORD):
                path.unlink()
            return self.out / chosen
        stages = {arm: _stage_summary(self.stages[arm].folder) for arm in arms if arm != "base"}
        compared = comparison({arm: self.out / arm for arm in arms}, own_task=self.trained_task)
        compared["notes"].append(METHOD)
        for system in compared["systems"]:
            arm = system["name"]
            system["minutes"] += sum(stages[x]["minutes"] for x in {arm, "dapt" if arm == "both" else arm} - {"base"})
            system["published"] = (self.settings.published or {}).get(arm)
        metrics = {**arms[best], "best": best, "arms": arms, "pretraining": stages, "comparison": compared}
        collapsed = {arm: sum(bool(read_record(run).collapse) for run in runs_in(self.out / arm)) for arm in arms}
        metrics["advice"] = advice(compared, best, stages, collapsed)
        kept = [
            f"Of the corpus, dapt read {selection_line(x['selection'])}." for x in stages.values() if "selection" in x
        ]
        sections = [Section("Advice", metrics["advice"]["lines"]), comparison_section(compared, ARMS)]
        sections.append(Section("Pretraining", kept, [pretraining_rows(stages)]))
        settings = with_seeds(self.settings, compared["systems"][0]["seeds"])
        base = read_record(runs_in(self.out / "base")[0]).base_model
        with summary_folder(self.out) as staging:
            write_summary(
                staging,
                self.trained_task,
                chosen,
                metrics,
                sections,
                command_of(self.task, "adapt"),
                settings,
                base=base,
            )
        self._keep_only(self.out / chosen, [run for arm in arms for run in runs_in(self.out / arm)])
        return metrics

    def _summarise_arm(self, arm: str) -> dict[str, Any]:
        settings = self._run(arm, self.settings.seed).settings.model_copy(update={"out": self.out / arm})
        return summarise(self.out / arm, self.trained_task, command_of(self.task), settings)


def _stage_summary(folder: Path) -> dict[str, Any]:
    record = read_record(folder)
    cost = {"tokens": record.training.tokens, "minutes": record.training.seconds / 60}
    return {
        **read_json(folder / METRICS),
        **cost,
        **record.model_dump(include={"removed", "selection"}, exclude_unset=True),
    }
