"""`tlkit probe`."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tlkit.config.probe import ProbeSettings
from tlkit.console import quietly, say
from tlkit.errors import TlkitError
from tlkit.features.choices import Choice, parse_choices
from tlkit.features.probe import WEIGHTS
from tlkit.jobs.finetune import needs_dev
from tlkit.jobs.probe.control import control_splits
from tlkit.jobs.probe.features import encoder_features, static_features
from tlkit.jobs.probe.heads import ProbeTrainer, Trained
from tlkit.jobs.signatures import with_settings
from tlkit.models.saving import save_model
from tlkit.reports.plots import PROBE_PLOT, draw_probes
from tlkit.reports.results import Run
from tlkit.reports.tables import score_title
from tlkit.runs.commands import settings_class, task_for
from tlkit.runs.contents import RUN, UNFINISHED, checkpoint_files
from tlkit.runs.folder import result_folder
from tlkit.runs.locks import exclusive_lock
from tlkit.tasks.base.task import Task
from tlkit.tasks.probed import Frozen, Probed
from tlkit.tasks.table import command_name
from tlkit.training.baseline import majority_scores
from tlkit.training.run_files import RUN_FILES, run_record, write_predictions, write_reports
from tlkit.training.setup import OPTIONS, set_up
from tlkit.training.splits import read_splits


@with_settings("probe")
def probe(task: str | type[Task], **flags: Any) -> Run:
    """Rank the layers of a frozen model by how well a small head on each does at a task."""
    task = task_for("probe", task)
    settings: Any = settings_class("probe", task).parse(flags)
    needs_dev(settings, "`probe`")
    out, unfinished = settings.out, settings.out / UNFINISHED
    if settings.cache and settings.cache.resolve() == out.resolve():
        raise TlkitError("--cache and --out are the same folder. Give the cache one of its own.")
    folder = result_folder(out, RUN, [*RUN_FILES, WEIGHTS, PROBE_PLOT], settings)
    with (
        quietly(settings.quiet),
        folder as staging,
        exclusive_lock(settings.cache or unfinished),
    ):
        if checkpoint_files(out) and not settings.overwrite:
            raise TlkitError(f"{out} holds an unfinished run. Choose another --out, or pass --overwrite.")
        return Run(out, _Probing(task, settings, settings.cache or unfinished).write(staging))


class _Probing:
    def __init__(self, task: type[Task], settings: ProbeSettings, work: Path) -> None:
        self.command, self.settings, self.work = f"probe {command_name(task)}", settings, work
        setup = set_up(settings, *read_splits(task, settings), **settings.model_dump(include=OPTIONS))
        as_trained = setup.scorer.task.as_trained  # The features are of the words that the task makes of raw text.
        splits = {name: replace(x, read=partial(map, as_trained, x)) for name, x in setup.splits.items()}
        self.setup = setup = replace(setup, splits=splits)
        self.task, depth = setup.scorer.task, setup.pretrained.config.num_hidden_layers
        self.choices = parse_choices(settings.features, depth)
        self.published = {
            x: score for key, score in (settings.published or {}).items() for x in parse_choices([key], depth)
        }
        for split, data in setup.splits.items():
            say(f"{split}: {data.name}: {setup.counts[split].examples:,} examples ({data.description})")
        reading = self.task.describe(setup.splits["train"])
        say(f"model: {setup.pretrained.name}, frozen, {reading}, on {setup.scorer.runtime}")
        frozen = Frozen(self.task, settings.head, getattr(settings, "sentence_pool", None))
        vectors = settings.static_vectors
        self.static = static_features(setup, frozen, vectors.expanduser(), work) if vectors else None
        needed = range(depth + 1) if settings.cache else {layer for choice in self.choices for layer in choice.layers}
        self.trainer = self._trainer(encoder_features(setup, frozen, sorted(needed), settings, work))

    def _trainer(self, features: Any, splits: Any = None) -> ProbeTrainer:
        return ProbeTrainer(self.setup, features, splits or self.setup.splits, self.settings)

    def _trained(self, trainer: ProbeTrainer, choice: Choice, title: str) -> Trained:
        started, best_by = time.monotonic(), self.setup.best_by
        if self.settings.head == "bilstm":
            say(f"Training on {title}")
        probe = trainer.trained(choice, self.work)
        seconds = time.monotonic() - started
        say(f"{title}: dev {score_title(best_by, probe.dev)} {probe.dev[best_by]:.4f} ({seconds:,.0f} s)")
        return probe

    def _compare(self) -> tuple[Trained, dict[str, Any]]:
        """Return the best probe, and the table."""
        best_by, settings = self.setup.best_by, self.settings
        baselines: dict[str, Any] = {
            "majority": {"name": self.task.baseline_name, "dev": majority_scores(self.setup, self.trainer.windows)}
        }
        if self.static:
            probe = self._trained(self._trainer(self.static[0]), Choice("single", (0,)), "static vectors")
            baselines["static"] = {"name": "static vectors", "dev": probe.dev, "known_words": self.static[1]}
        probes = {choice: self._trained(self.trainer, choice, str(choice)) for choice in self.choices}
        ranked = sorted(probes, key=lambda choice: -self.setup.criterion.merit(probes[choice].dev[best_by]))
        wanted = getattr(settings, "control", "none") or ("each" if settings.head == "linear" else "best")
        controls = {}
        if wanted != "none":
            trainer = self._trainer(self.trainer.features, control_splits(self.setup, settings.seed))
            for choice in self.choices if wanted == "each" else ranked[:1]:
                controls[choice] = self._trained(trainer, choice, f"{choice}, control task").dev[best_by]
        rows = [
            {
                "features": str(choice),
                "how": choice.how,
                "layers": list(choice.layers),
                "dev": probes[choice].dev,
                "control": controls.get(choice),
                "published": self.published.get(choice),
                "weights": probes[choice].shares,
                **{name: probes[choice].training[name] for name in ("best_step", "steps", "seconds")},
            }
            for choice in ranked
        ]
        table = {"head": settings.head, "ranked_by": best_by, "published_by": settings.published_by}
        return probes[ranked[0]], {**table, "probes": rows, "baselines": baselines}

    def write(self, staging: Path) -> dict[str, Any]:
        setup, task, runtime = self.setup, self.task, self.setup.scorer.runtime
        best, table = self._compare()
        head, metrics, rows = best.head().to(runtime.device), {}, {}
        task.gives_confidence = True
        for name, split in list(setup.splits.items())[1:]:  # dev comes first, and sets any thresholds
            if name == "dev" and not any(example.offsets is not None for example in split):
                evaluation = self.trainer.score(head)
            else:
                network = runtime.encoder(setup.pretrained, head.design.layers)
                evaluation = replace(setup.scorer, through=Probed(task, head))(
                    network, split, setup.counts[name].examples
                )
            if setup.counts[name].labelled:
                metrics[name] = setup.with_unseen(name, evaluation)
            rows[name] = write_predictions(staging, name, split, evaluation.predictions)
        metrics["probing"] = table
        task.finish(head)
        head.save(staging / WEIGHTS)
        with runtime.own_randomness(0):
            save_model(staging, setup.pretrained.load("none"), setup.pretrained.tokenizer, {})
        draw_probes(staging / PROBE_PLOT, table)
        training = {"batch_size": self.settings.batch_size, "windows": len(self.trainer.windows), "truncated": 0}
        record = run_record(self.command, self.settings, setup, {**training, "changes": [], **best.training})
        record |= {"held_out": setup.held_out, "probe": head.record()}
        write_reports(staging, self.settings.out, self.command, self.settings, record, metrics, rows["dev"], task)
        return metrics
