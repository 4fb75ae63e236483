"""`tlkit adapt embed`: whether the corpus, the labels, or one after the other make an embedder better."""

from pathlib import Path
from typing import Any

from tlkit.data.retrieval.judged import Judged
from tlkit.errors import TlkitError
from tlkit.features.search.ranking import HYBRID
from tlkit.jobs.compare.comparison import comparison
from tlkit.jobs.compare.writers import comparison_section
from tlkit.jobs.finetune import RepeatedEmbedder, command_of
from tlkit.reports.summaries import STANDS_IN, verdicts
from tlkit.runs.folder import summary_folder
from tlkit.runs.multi_run import RunSpec
from tlkit.runs.summary import best_of, choosing_score, runs_in, summarise, write_summary
from tlkit.tasks.base.task import Task

SEEDS_WITH_LABELS = 3
# What is given for training on pairs would not suit the corpus, where a job does both.
FOR_PAIRS = dict.fromkeys(("learning_rate", "epochs", "batch_size", "eval_every"))
METHOD = (
    "base is the model as it is, corpus has learned from the documents alone, labels from the labelled rows, and both "
    "from one and then the other."
)


class EmbedderAdaptation(RepeatedEmbedder):
    def __init__(self, settings: Any, task: type[Task]) -> None:
        super().__init__(settings, task)
        if "dev" not in self.setup.splits or settings.epochs == 0:
            raise TlkitError("`adapt` trains, and needs dev scores. Give --dev FILE, and no --epochs 0.")
        seeds = settings.seeds or (SEEDS_WITH_LABELS if self.setup.uses_labels else 1)
        self.settings = self.settings.model_copy(update={"seeds": seeds})

    def list_runs(self) -> list[RunSpec]:
        def arm(name: str, seeds: Any, needs: RunSpec | None = None, **changes: Any) -> list[RunSpec]:
            return [self.spec(self.out / name / f"seed-{seed}", seed, needs, **changes) for seed in seeds]

        runs = arm("base", self.seeds[:1], epochs=0, max_steps=None)
        if not self.setup.uses_labels:
            return runs + arm("corpus", self.seeds)
        runs += arm("labels", self.seeds)
        if isinstance(self.setup.splits["train"], Judged) or self.settings.corpus is not None:
            runs += arm("corpus", self.seeds[:1], use_labels=False, matryoshka=False, **FOR_PAIRS)
            runs += arm("both", self.seeds, runs[-1], model=runs[-1].folder, revision=None)
        return runs

    def summarise(self) -> dict[str, Any]:
        specs: dict[Path, RunSpec] = {run.folder.parent: run for run in self.runs if runs_in(run.folder.parent)}
        arms = {
            folder.name: summarise(folder, self.task, run.command, run.settings.model_copy(update={"out": folder}))
            for folder, run in specs.items()
        }
        folders, name = {arm: self.out / arm for arm in arms}, self.setup.best_by
        best = best_of({arm: choosing_score(x["dev"], name) for arm, x in arms.items()}, self.setup.criterion)
        compared = comparison(folders)
        split = self.setup.splits[compared["split"]]
        compared["systems"][0]["trained"] = False
        compared["notes"] += [METHOD, *[STANDS_IN] * (isinstance(split, Judged) and split.stands_in)]
        if isinstance(split, Judged):
            compared[HYBRID] = comparison(folders, compared["split"], f"{HYBRID}_{compared['score']}")
            compared["notes"] = verdicts(compared[HYBRID])[: len(arms) - 1] + compared["notes"]
        metrics = {**arms[best], "best": best, "arms": arms, "comparison": compared}
        with summary_folder(self.out) as staging:
            chosen, command = f"{best}/{arms[best]['best']}", command_of(self.task, "adapt")
            write_summary(staging, self.task, chosen, metrics, [comparison_section(compared)], command, self.settings)
        return metrics
