"""`tlkit ablate`."""

from pathlib import Path
from typing import Any

from tlkit.config.experiments import BASE, AblateSettings
from tlkit.config.recipes import RECIPE, caller_only
from tlkit.config.settings import AUTO
from tlkit.errors import TlkitError, listing, quoted
from tlkit.jobs.compare.comparison import comparison
from tlkit.jobs.compare.writers import comparison_section
from tlkit.jobs.finetune import Repeated, needs_dev
from tlkit.jobs.run import SPLIT_FILES, OpenRecipe, without_targets_of
from tlkit.jobs.signatures import with_settings
from tlkit.reports.pages import Section
from tlkit.reports.record import read_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import other_score_rows
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import run_folders
from tlkit.runs.folder import summary_folder
from tlkit.runs.multi_run import MultiRun, RunSpec
from tlkit.runs.running import run_multiple
from tlkit.runs.summary import best_of, choosing_score, runs_in, with_seeds, write_summary
from tlkit.tasks.table import is_packaged

CURVES = "curves.png"
PASSED_ON = ("device", "trust_remote_code", "quiet", "notes", "data", *SPLIT_FILES)


@with_settings("ablate")
def ablate(**flags: Any) -> Run:
    """Train a recipe and named changes to it with the same seeds, and set each change against the recipe."""
    return run_multiple(_Ablation, AblateSettings.parse(flags))


def _arm(
    settings: AblateSettings, recipe: OpenRecipe, name: str, changes: dict[str, Any], model: str = AUTO
) -> Repeated:
    """A change may name another task. It then takes those of the recipe's settings that this task has.

    `model` is the one that was chosen for the base, which a change must not swap without saying so.
    """
    task = changes.pop("task", None)
    if task and ":" in task and not is_packaged(task):
        raise TlkitError(f"The change {name} names the task {quoted(task)}, and a change can't run code.")
    for setting, effect in caller_only(changes).items():
        raise TlkitError(f"{name} sets `{setting}`, but a change or --shared can't {effect}.")
    task_class = task_for("finetune", task or recipe.task)
    if task_class.training.trains_vectors:
        raise TlkitError("`ablate` does not take embedders. Train each change with --seeds, and `compare` the runs.")
    own = settings_class("finetune", task_class)
    given = {x: getattr(settings, x) for x in PASSED_ON if x in settings.model_fields_set and getattr(settings, x)}
    common = {x: value for x, value in settings.arms[BASE].items() if x in recipe.settings.model_fields}
    values = recipe.merged(given | common | {"out": settings.out})
    values = {x: value for x, value in values.items() if x in own.model_fields}
    if "train" in changes and "data" in values:
        raise TlkitError(f"The change {name} sets train, so give --train, --dev and --test in place of --data.")
    values = without_targets_of(values, changes)
    values |= {"max_steps": None} if "epochs" in changes else {}
    values |= {x: value for x, value in changes.items() if x in own.model_fields or common.get(x, own) != value}
    values |= {"seed": settings.seed, "seeds": settings.seeds, "folds": None, "fold": None}
    parsed: Any = own.parse(values, where=name)
    parsed = parsed.model_copy(update={"model": model}) if parsed.model == AUTO else parsed
    needs_dev(parsed, "`ablate`")
    arm = Repeated(parsed, task_class)
    arm.setup.check_has_dev("`ablate`")
    return arm


class _Ablation(MultiRun):
    summary_files = (*MultiRun.summary_files, CURVES)

    def __init__(self, settings: AblateSettings) -> None:
        super().__init__(settings)
        recipe = OpenRecipe.of(settings.base, settings.task)
        if recipe.recipe.path.name == RECIPE and recipe.recipe.path.resolve().is_relative_to(settings.out.resolve()):
            raise TlkitError(
                f"--out {settings.out} holds this job's own --base, which would be lost. Choose another --out."
            )
        if recipe.command != "finetune":
            raise TlkitError(f"--base needs a recipe of `finetune`, and {settings.base} is of `{recipe.command}`.")
        self.base = base = _arm(settings, recipe, BASE, settings.arms[BASE])
        model = base.settings.model or AUTO  # A model that is trained from scratch has none.
        self.arms = {
            name: base if name == BASE else _arm(settings, recipe, name, changes, model)
            for name, changes in settings.arms.items()
        }
        task = base.setup.task
        if not settings.overwrite and (
            left := sorted({x.parent.name for x in run_folders(self.out) if x.parent != self.out} - self.arms.keys())
        ):
            raise TlkitError(
                f"{self.out} has runs of {listing(left)} too. Keep those in --changes, or choose another --out."
            )
        for name, arm in self.arms.items():
            if arm.trained_task is not base.trained_task and not (
                task.scoring.answers and arm.trained_task.scoring.answers == task.scoring.answers
            ):
                raise TlkitError(
                    f"The change {name} is for {arm.trained_task.name}, which can't be compared with {task.name}."
                )
        if settings.by and settings.by != base.setup.best_by:
            labels = [example.label for example in base.setup.splits["dev"]]
            if settings.by not in (
                known := task.tally([task.scoring.perfect(x) | {"gold": x} for x in labels]).scores()
            ):
                raise TlkitError(f"--by {quoted(settings.by)} is not one of {listing(known)}.")

    def list_runs(self) -> list[RunSpec]:
        for name, arm in self.arms.items():
            arm.settings = arm.settings.model_copy(update={"out": self.out / name})
            arm.work_in(self.out / name)
        return [run for runs in zip(*(arm.runs for arm in self.arms.values()), strict=True) for run in runs]

    def summarise(self) -> dict[str, Any]:
        from tlkit.reports.curves import learning_curves

        arms, task = {name: arm.summarise() for name, arm in self.arms.items()}, self.base.trained_task
        records = {name: [read_record(run) for run in runs_in(self.out / name)] for name in arms}
        compared = comparison({name: self.out / name for name in arms}, None, self.settings.by, task)
        for system in compared["systems"]:
            system["parameters"] = records[system["name"]][0].training.parameters
        criterion = self.base.setup.criterion
        scored = {name: x["dev"] for name, x in arms.items() if criterion.name in x["dev"]}
        best = best_of({name: choosing_score(dev, criterion.name) for name, dev in scored.items()}, criterion)
        metrics = {**arms[best], "best": best, "arms": arms, "comparison": compared}
        settings = with_seeds(self.settings, compared["systems"][0]["seeds"])
        with summary_folder(self.out) as staging:
            trainings = {name: [record.training for record in own] for name, own in records.items()}
            plot = learning_curves(trainings, compared["score"], Path(staging, CURVES))
            sections = [comparison_section(compared), Section("Learning curves", plot=plot, picture=CURVES)]
            if len(others := other_score_rows(arms, compared)) > 1:
                sections.append(Section("The same models, used in other ways", tables=[others]))
            chosen = f"{best}/{arms[best]['best']}"
            write_summary(staging, self.arms[best].trained_task, chosen, metrics, sections, "ablate", settings)
        return metrics
