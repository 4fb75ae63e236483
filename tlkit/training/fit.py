"""The steps that fine-tuning and pretraining share: claiming the run's folder, beginning, and writing the model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tlkit.config.training import TrainSettings
from tlkit.console import say
from tlkit.engine.checkpoints import Checkpoints
from tlkit.engine.distributed.process_group import current_processes
from tlkit.engine.progress import Resumption
from tlkit.engine.tracking import check_trackers
from tlkit.errors import listing
from tlkit.features.scope import SCOPE
from tlkit.models.saving import has_pooling_layer, mark_token_types, save_model
from tlkit.prediction.scoring import warn_of_counts
from tlkit.reports.record import Record
from tlkit.runs.contents import RUN
from tlkit.runs.folder import result_folder
from tlkit.runs.identity import check_same_everywhere, digest, identity
from tlkit.runs.resume import resumption
from tlkit.runs.upload import prepare_repository, upload
from tlkit.training.lineage import Lineage
from tlkit.training.run_files import ADAPTER, ADAPTER_FILES, RUN_FILES, run_record, write_adapter
from tlkit.training.setup import TrainingSetup
from tlkit.training.trained_model import TrainedModel
from tlkit.training.transfer import check_transfer


@dataclass(frozen=True)
class RunPlan:
    """A run with nothing left open."""

    command: str
    settings: TrainSettings  # as the recipe and the card give them
    setup: TrainingSetup
    chosen: list[str]  # the settings that tlkit chose
    recorded: dict[str, Any] = field(default_factory=dict)  # more for tlkit.json


@dataclass
class RunFolder:
    out: Path
    staging: Path | None  # where the files are written; only the process that writes has it
    repository: str | None = None


@contextmanager
def run_folder(settings: TrainSettings, out: Path) -> Iterator[RunFolder]:
    """Claim `out` before any data is read, so that a clash there costs no time. Swap the run in, and upload it."""
    check_trackers(settings.log_to)
    if not current_processes().is_main_process:
        yield RunFolder(out, None)
        return
    with result_folder(out, RUN, RUN_FILES + (ADAPTER_FILES if settings.lora_rank else []), settings) as staging:
        Checkpoints(out)  # This refuses a folder of checkpoints that are not tlkit's.
        yield (folder := RunFolder(out, staging))
    if folder.repository:
        upload(out, folder.repository, type(settings))


def begin(plan: RunPlan, folder: RunFolder, encode: Callable[[], None] = lambda: None) -> Resumption:
    """Check what can still fail early, say what is about to be trained, and find the checkpoint to go on from.

    `encode` makes the windows, where that takes long.
    """
    settings, setup, task = plan.settings, plan.setup, plan.setup.task
    if settings.push_to_hub and folder.staging:
        folder.repository = prepare_repository(settings.push_to_hub)
    check_transfer(settings, setup.pretrained)
    if modules := setup.pretrained.sentence_modules.modules:
        say(f"The checkpoint has the sentence-transformers modules {listing(x.kind for x in modules)}.")
    for name, split in setup.splits.items():
        say(f"{name}: {split.name}: {setup.counts[name].examples:,} examples ({split.description})")
    say(f"model: {setup.pretrained.name}, {task.predicting.describe(setup.splits['train'])}, on {setup.runtime}")
    job = identity(plan.command, settings, setup.pretrained, setup.known_by, type(task))
    job |= setup.other_inputs
    check_same_everywhere(job | {"test": [digest(x) for name, x in setup.splits.items() if name not in job]})
    start = resumption(folder.out, job, settings)
    start.notes["chosen"] = start.stored["chosen"] if start.stored else plan.chosen
    encode()
    truncated = dict.fromkeys(task.predicting.caveats({"truncated": True}), setup.windows.truncated)
    warn_of_counts(truncated, setup.counts["train"].examples, "train")
    return start


def write_model(
    plan: RunPlan, out: Path, staging: Path, trained: TrainedModel, start: Resumption, lineage: Lineage, **results: Any
) -> Record:
    """Write the weights, any adapter and the lineage. Return the record, which has `results` too."""
    setup, task, model, store = plan.setup, plan.setup.task, trained.model, trained.store
    task.training.finish(model)
    if store[0].types is not None:
        mark_token_types(setup.pretrained.tokenizer, model)
    training = {"batch_size": trained.batch_size, "windows": len(store), "truncated": store.truncated}
    training["parameters"] = model.num_parameters()
    training |= {name: start.notes[name] for name in ("changes", "chosen")} | trained.summary
    results |= {"has_pooling_layer": True} if has_pooling_layer(model) else {}
    results |= {"has_scope": True} if trained.reviewer.scope else {}
    record = run_record(plan.command, plan.settings, setup, training, **plan.recorded, **results)
    lineage.write(staging)
    if trained.lora:
        write_adapter(staging, out, trained.lora, setup.pretrained, task, record)
        lineage.write(staging / ADAPTER)
        trained.lora.merge()
    for folder in [staging, *[staging / ADAPTER] * bool(trained.lora)]:
        if trained.reviewer.scope:
            trained.reviewer.scope.write(folder / SCOPE)
    save_model(staging, model, setup.pretrained, task.training.extra_tensors(setup.pretrained, model))
    return record
