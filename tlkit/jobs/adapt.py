"""`tlkit adapt`."""

import gzip
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.recipes import NOT_STORED, RUNTIME_SETTINGS
from tlkit.config.settings import ReadSettings
from tlkit.console import say
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Example, Split
from tlkit.data.text.context import has_documents
from tlkit.data.text.decontamination import Decontaminator
from tlkit.data.text.documents import documents
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError
from tlkit.files import atomic_file, json_line, read_json
from tlkit.jobs.compare import comparison, comparison_section
from tlkit.jobs.finetune import Repeated, command_of, finetune_here, needs_dev
from tlkit.jobs.pretrain import pretrain_here
from tlkit.jobs.signatures import with_settings
from tlkit.reports.pages import Section
from tlkit.reports.record import METRICS, RECORD, read_record
from tlkit.reports.results import Run
from tlkit.reports.summaries import ARMS, pretraining_rows
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import STAGE_TEXT, listed_files
from tlkit.runs.folder import summary_folder
from tlkit.runs.identity import digest, settings_digest
from tlkit.runs.multi_run import RunSpec, run_multiple
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.runs.summary import best_of, means_of, runs_in, summarise, with_seeds, write_summary
from tlkit.tasks.base.task import Task
from tlkit.tasks.language_models.settings import NOT_OF_A_STAGE, PretrainSettings
from tlkit.training.corpus import read_corpus
from tlkit.training.run_files import drop_weights

PRETRAINED = "pretrained"
# Each pretrained model: the text that it reads, and the one that it starts from.
STAGES = {"tapt": ("tapt", None), "dapt": ("dapt", None), "both": ("tapt", "dapt")}
METHOD = "Minutes are for pretraining and one fine-tuning. Each model was pretrained once; the seeds vary fine-tuning."


@with_settings("adapt")
def adapt(task: str | type[Task], **flags: Any) -> Run:
    """Measure whether more pretraining helps a task that an encoder is fine-tuned for."""
    task = task_for("adapt", task)
    settings: Any = settings_class("adapt", task).parse(flags)
    needs_dev(settings, "`adapt`")
    settings = with_stored_settings(settings, command_of(task), "base/seed-*", {"seed"})
    return run_multiple(_Adaptation, settings, task)


class _Adaptation(Repeated):
    def list_runs(self) -> list[RunSpec]:
        self.stages: dict[str, RunSpec] = {}
        for arm, (text, start) in STAGES.items():
            if arm == "tapt" or self.settings.corpus is not None:
                self.stages[arm] = self._stage(arm, text, self.stages[start] if start else None)
        self.arms = [arm for arm in ARMS if arm == "base" or arm in self.stages]
        runs = []
        for arm in ("base", *self.stages):
            runs += [self.stages[arm]] if arm != "base" else []
            runs += [self._run(arm, seed) for seed in self.seeds]
        return runs

    def _stage(self, arm: str, text: str, start: RunSpec | None) -> RunSpec:
        folder, model = self.out / PRETRAINED / arm, start.folder if start else self.settings.model
        reading = self.settings.stage(text, model=model, train=self.settings.corpus or "text", out=folder)
        reading = reading.model_copy(update={"revision": None if start else self.settings.revision})
        tokens = reading.task_for(self.setup.pretrained).tokens
        inputs = {**(start.inputs if start else self.inputs)}
        if text == "dapt" and not reading.stream:
            corpus = read_corpus(reading, tokens, ExitStack())
            count_examples(corpus, labels=False)
            inputs["corpus"] = digest(corpus)
        how = reading.model_dump(mode="json", exclude={*NOT_OF_A_STAGE, *RUNTIME_SETTINGS, *NOT_STORED})
        unread = [text == "dapt" and reading.stream and reading.train, reading.general_dev is None]
        inputs["pretraining"] = settings_digest(inputs.get("pretraining"), how, unread)
        plain = {name: field.default for name, field in ReadSettings.model_fields.items()}
        own = reading.model_copy(update={**plain, "train": [str(folder / STAGE_TEXT)], "stream": False})

        def train(settings: PretrainSettings, recorded: dict[str, Any]) -> Run:
            with ExitStack() as cleanup:
                texts = read_corpus(reading, tokens, cleanup) if text == "dapt" else self._own_text()
                removed = current_processes().broadcast(
                    self._write(texts, folder / STAGE_TEXT) if current_processes().is_main_process else {}
                )
            return pretrain_here(settings, recorded | {"removed": removed})

        return RunSpec(folder, "pretrain", own, train, inputs, start, long=True)

    def _own_text(self) -> Split:
        train = self.setup.splits["train"]
        marked = has_documents(train)

        def texts() -> Iterator[Example]:
            for example in self.trained_task.pretraining_texts(train):
                yield Example(example.text, example.pair, document=example.document if marked else None)

        return documents([replace(train, read=texts)])

    def _write(self, texts: Split, path: Path) -> dict[str, int]:
        """The stage's recipe names this file, so it repeats the stage on just the same text."""
        cleaner = Decontaminator(
            example for name, split in self.setup.splits.items() if name != "train" for example in split
        )
        with atomic_file(path) as partial_file, gzip.open(partial_file, "wt", 1, encoding="utf-8") as file:
            file.writelines(json_line({"text": text}) for example in texts if (text := cleaner(example.text)))
        removed = cleaner.removed
        if removed.words == removed.of_words:
            raise TlkitError(f"All of {texts.name} is dev or test text, so none is left to pretrain on.")
        say(
            f"Removed dev and test text: {removed.words:,} of {removed.of_words:,} words, in {removed.places:,} places."
        )
        return asdict(removed)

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
        best = best_of({arm: metrics["dev"][name] for arm, metrics in arms.items()}, self.setup.criterion)
        chosen = f"{best}/{arms[best]['best']}"
        if read_record(self.out / chosen).get("weights_removed"):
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
        sections = [comparison_section(compared, ARMS), Section("Pretraining", tables=[pretraining_rows(stages)])]
        settings = with_seeds(self.settings, compared["systems"][0]["seeds"])
        base = read_record(runs_in(self.out / "base")[0])["base_model"]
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
    cost = {"tokens": record["training"]["tokens"], "minutes": record["training"]["seconds"] / 60}
    return {**read_json(folder / METRICS), **cost, "removed": record["removed"]}
