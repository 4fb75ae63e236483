"""The probes of one model, or of one stack of them."""

import time
from dataclasses import replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

from tlkit.config.fields import Location
from tlkit.config.probe import ProbeSettings
from tlkit.console import say, warn
from tlkit.data.examples import Split
from tlkit.features.probes.choices import Choice, parse_choices
from tlkit.features.probes.model_stack import ModelStack
from tlkit.features.probes.probe import WEIGHTS
from tlkit.jobs.probe.control import control_splits
from tlkit.jobs.probe.features import encoder_features, static_features
from tlkit.jobs.probe.heads import ProbeTrainer, Trained
from tlkit.models.pretrained import PretrainedModel
from tlkit.prediction.rows import write_predictions
from tlkit.reports import plots
from tlkit.reports.card import public_name
from tlkit.reports.record import ModelName
from tlkit.reports.tables import score_title
from tlkit.tasks.base.task import Task
from tlkit.tasks.probed import Probed, Stacked
from tlkit.training.baseline import majority_scores
from tlkit.training.lineage import lineage_of
from tlkit.training.run_files import run_record, write_reports
from tlkit.training.setup import OPTIONS, set_up

FEWEST_DEV_ROWS = 10


class Probing:
    """Making it trains the probes. `settings` name its models, and `data` is the task and the splits."""

    def __init__(self, data: tuple[type[Task], dict[str, Split]], settings: ProbeSettings, work: Path) -> None:
        self.settings, self.work, (first, *others) = settings, work, settings.each_model
        setup = set_up(first, *data, **settings.model_dump(include=OPTIONS))
        setup.check_has_dev("`probe`")
        if (rows := setup.counts["dev"].examples) < FEWEST_DEV_ROWS and setup.held_out:
            warn(f"The held-out set has only {rows} of the rows, too few to rank probes by. Give more, or --dev FILE.")
        as_trained = setup.task.training.as_trained  # The features are of the words that the task makes of raw text.
        splits = {name: replace(x, read=partial(map, as_trained, x)) for name, x in setup.splits.items()}
        self.setup = setup = replace(setup, splits=splits)
        self.task, models = setup.task, list(map(PretrainedModel.of, others))
        tokens = [model.tokens(settings.max_length, self.task.training.default_length) for model in models]
        self.stack = stack = ModelStack([setup.pretrained, *models], [self.task.tokens, *tokens])
        depth = stack.depth
        self.choices = parse_choices(settings.features, depth)
        self.published = {
            x: score for key, score in (settings.published or {}).items() for x in parse_choices([key], depth)
        }
        for name, split in setup.splits.items():
            say(f"{name}: {split.name}: {setup.counts[name].examples:,} examples ({split.description})")
        reading = self.task.predicting.describe(setup.splits["train"])
        say(f"model: {' + '.join(x.name for x in stack.models)}, frozen, {reading}, on {setup.runtime}")
        frozen = Stacked(self.task, stack.tokens, settings.head, getattr(settings, "sentence_pool", None))
        vectors = settings.static_vectors
        self.static = static_features(setup, frozen, vectors.expanduser(), work) if vectors else None
        needed = range(depth + 1) if settings.cache else {layer for choice in self.choices for layer in choice.layers}
        self.trainer = self._trainer(encoder_features(setup, stack, frozen, sorted(needed), settings, work))
        self.best, self.table = self._compare()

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
            "majority": {
                "name": getattr(self.task.baselines, "name", "none"),
                "dev": majority_scores(self.setup, self.trainer.windows),
            }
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

    def write(self, staging: Path, command: str, settings: ProbeSettings, more: dict[str, Any]) -> dict[str, Any]:
        """Write the best probe as a run of the job that has these `settings`, with `more` in its metrics."""
        setup, task, runtime, best, table = self.setup, self.task, self.setup.runtime, self.best, self.table
        head, metrics, rows = best.head().to(runtime.device), {}, {}
        chosen_by = self.trainer.score(head)  # This sets any thresholds.
        for name, split in list(setup.splits.items())[1:]:
            if name == "dev" and setup.unseen_dev is None and all(example.offsets is None for example in split):
                evaluation = chosen_by
            else:
                network = self.stack.networks(runtime, head.design.layers)
                evaluation = replace(setup.scorer, through=Probed(task, self.stack.tokens, head))(
                    network, split, setup.counts[name].examples
                )
            if setup.counts[name].labelled:
                metrics[name] = setup.reported(name, evaluation)
            rows[name] = write_predictions(staging, name, split, evaluation.predictions)
        metrics |= {"probing": table, **more}
        task.training.finish(head)
        head.save(staging / WEIGHTS)
        with runtime.own_randomness(0):
            self.stack.save(staging)
        lineage = reduce(or_, map(lineage_of, self.stack.models))
        lineage.after(setup.splits["train"], has_labels=True).write(staging)
        plots.draw_probes(staging / plots.PROBE_PLOT, table)
        training: dict[str, Any] = {
            "batch_size": self.settings.batch_size,
            "windows": len(self.trainer.windows),
            "truncated": 0,
        }
        training |= {"changes": [], **best.training}
        record = run_record(command, settings, setup, training, held_out=setup.held_out, probe=head.record())
        for model, tokens in zip(self.stack.models[1:], self.stack.tokens[1:], strict=True):
            name = public_name(model.name, Location(hub=True))
            record.stack = [*record.stack, ModelName(name=name, revision=model.revision, max_length=tokens.max_length)]
        write_reports(staging, settings.out, command, settings, record, metrics, rows["dev"], task)
        return metrics
