"""`tlkit export`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tlkit.config.features import ExportSettings
from tlkit.config.fields import Location
from tlkit.console import quietly, say, warn
from tlkit.errors import TlkitError
from tlkit.features.layers import combine, default_layers, parse_layers
from tlkit.features.probe import ProbeHead
from tlkit.files import write_json
from tlkit.jobs.demo import SAMPLE
from tlkit.jobs.signatures import with_settings
from tlkit.models.network import takes_token_types
from tlkit.models.onnx_file import Exported, check_installed, onnx_runner, write_onnx
from tlkit.models.pretrained import USUAL_LENGTH, PretrainedModel
from tlkit.models.saving import save_tokenizer
from tlkit.reports.card import public_name
from tlkit.reports.record import versions
from tlkit.reports.results import Export
from tlkit.runs.contents import EXPORT
from tlkit.runs.folder import result_folder
from tlkit.tasks.table import task_of
from tlkit.training.run_files import MODEL_FILES

FORMAT_VERSION = 1
META, MODEL = "export.json", "model.onnx"
TOLERANCE = 1e-3  # in fp32, as a share of the largest output
LEAST_AGREEMENT = 0.95  # with --int8, of labels or as a cosine
CHECKED_TOGETHER = 8


@with_settings("export")
def export(**flags: Any) -> Export:
    """Write a model as ONNX, check it against the original, and give export.json."""
    settings = ExportSettings.parse(flags)
    check_installed()
    folder = result_folder(settings.out, EXPORT, [f"{MODEL}*", *MODEL_FILES], settings)
    with quietly(settings.quiet), folder as staging, torch.random.fork_rng([]):
        pretrained = PretrainedModel.of(settings)
        if pretrained.is_decoder:
            raise TlkitError(f"{pretrained.name} is a decoder. `export` needs an encoder such as BERT.")
        length = pretrained.tokens(None, pretrained.record.get("max_length", USUAL_LENGTH)).max_length
        module, meta = _module(pretrained, settings)
        save_tokenizer(staging, pretrained.tokenizer)
        module.model.config.save_pretrained(staging)
        traced, *batches = _samples(pretrained, settings, length, takes_token_types(module.model))
        say(f"Exporting {pretrained.name}: {meta['task']}, {'int8' if settings.int8 else 'fp32'}")
        write_onnx(staging / MODEL, module, traced, meta["output"], int8=settings.int8)
        meta = {
            "format_version": FORMAT_VERSION,
            "model": public_name(pretrained.name, Location(hub=True)),
            "revision": pretrained.revision,
            "inputs": list(traced),
            **meta,
            "max_length": length,
            "int8": settings.int8,
            "bytes": sum(path.stat().st_size for path in staging.glob(f"{MODEL}*")),
            "check": _check(staging / MODEL, module, batches, meta["output"], settings.int8),
            "versions": versions(),
        }
        write_json(staging / META, meta)
    return Export(meta)


def _module(pretrained: PretrainedModel, settings: ExportSettings) -> tuple[Exported, dict[str, Any]]:
    if "probe" in pretrained.record and settings.layers is None and settings.combine is None:
        return _probe(pretrained, settings)
    if pretrained.head in ("span", "multiple_choice") and settings.layers is None:
        raise TlkitError(f"{pretrained.name} has a head that can't be exported. --layers exports its features.")
    if pretrained.head in ("sequence", "token") and settings.layers is None and settings.combine is None:
        kind = task_of(pretrained, settings.task)
        kept = {name: value for name, value in pretrained.record.items() if name in kind.export_entries}
        module = Exported(pretrained.load(kind.head), lambda outputs, _: outputs.logits, hidden_states=False)
        return module, {"task": kind.name, "output": "logits", "labels": kind.model_labels(pretrained), **kept}
    depth, how = pretrained.config.num_hidden_layers, settings.combine or "concat"
    layers = parse_layers(settings.layers or default_layers(depth), depth)

    def pick(outputs: Any, mask: torch.Tensor) -> torch.Tensor:
        return combine(torch.stack([outputs.hidden_states[layer] for layer in layers], dim=-2), how)

    meta = {"task": "features", "output": "features", "layers": layers, "combine": how}
    return Exported(pretrained.load("none"), pick, hidden_states=True), meta


def _probe(pretrained: PretrainedModel, settings: ExportSettings) -> tuple[Exported, dict[str, Any]]:
    """Join the encoder and a linear head into a graph with the outputs of a fine-tuned model."""
    record, head = pretrained.record, ProbeHead.of(pretrained)
    if head.lstm or "stack" in record:
        kind = "a BiLSTM, which reads words and not tokens" if head.lstm else "several models, each with its own tokens"
        raise TlkitError(f"{pretrained.name} is a probe with {kind}, so it is no one graph. --layers exports features.")

    def pick(outputs: Any, mask: torch.Tensor) -> torch.Tensor:
        states = torch.stack([outputs.hidden_states[layer] for layer in head.design.layers], dim=2)
        if head.design.pool == "cls":
            states = states[:, -1:] if pretrained.config.model_type == "xlnet" else states[:, :1]
        elif head.design.pool == "max":
            states = states.masked_fill(mask[..., None, None] == 0, -torch.inf).amax(1, keepdim=True)
        elif head.design.pool:
            states = (states * (mask / mask.sum(1, keepdim=True))[..., None, None]).sum(1, keepdim=True)
        logits = head.output(head.mixed(states.flatten(0, 1))).unflatten(0, states.shape[:2])
        return logits[:, 0] if head.design.pool else logits

    module, task = Exported(pretrained.load("none"), pick, hidden_states=True), task_of(pretrained, settings.task)
    module.head = head
    kept = {name: value for name, value in record.items() if name in task.export_entries}
    return module, {"task": task.name, "output": "logits", "labels": record["labels"], **kept}


def _samples(pretrained: PretrainedModel, settings: ExportSettings, length: int, types: bool) -> list[dict[str, Any]]:
    """Make a batch to trace with, and then batches of other shapes to check with. The last fills the window."""
    lines = (SAMPLE / "test.jsonl").read_text(encoding="utf-8").splitlines()
    texts = settings.text or [" ".join(json.loads(line)["tokens"]) for line in lines]
    groups = [texts[start : start + CHECKED_TOGETHER] for start in range(0, len(texts), CHECKED_TOGETHER)]
    options = {"padding": True, "truncation": True, "max_length": length, "return_tensors": "pt"}
    options |= {"return_token_type_ids": types, "return_attention_mask": True}
    pairs = pretrained.record.get("pairs")
    return [
        dict(pretrained.tokenizer(group, group[::-1] if pairs else None, **options))
        for group in [["a", "a b c"], *groups, [" ".join(texts[at % len(texts)] for at in range(length))]]
    ]


@torch.no_grad()
def _check(path: Path, module: Exported, batches: list[dict[str, Any]], output: str, int8: bool) -> dict[str, Any]:
    run, rows = onnx_runner(path), []
    for batch in batches:
        both = np.stack([module(**batch).numpy(), run(batch)])
        rows.append(both if both.ndim == 3 else both[:, batch["attention_mask"].numpy() == 1])
    expected, actual = np.concatenate(rows, axis=1)
    difference, largest = float(np.abs(actual - expected).max()), float(np.abs(expected).max())
    if not (np.isfinite(difference) if int8 else difference <= TOLERANCE * max(1, largest)):
        raise TlkitError(f"The exported model differs from the original by {difference:.3g}, so it was not kept.")
    check = {"outputs_checked": len(expected), "largest_output": largest, "largest_difference": difference}
    if output == "features":
        norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
        check["lowest_cosine"] = float(((actual * expected).sum(1) / norms).min())
    elif expected.shape[1] > 1:
        check["same_top_label"] = float((actual.argmax(1) == expected.argmax(1)).mean())
    if check.get("lowest_cosine", check.get("same_top_label", 1)) < LEAST_AGREEMENT:
        warn("--int8 changes this model's outputs much. Score it on your own data before use, or export it without.")
    return check
