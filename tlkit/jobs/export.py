"""`tlkit export`."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tlkit.config.features import ExportSettings
from tlkit.config.fields import Location
from tlkit.console import quietly, say, warn
from tlkit.engine.runtime import SAMPLE_TEXT, SAMPLE_TOKENS
from tlkit.errors import TlkitError
from tlkit.features.layers import combine, default_layers, parse_layers
from tlkit.features.probes.design import ENCODER_FOLDER, WEIGHTS
from tlkit.features.probes.model_stack import ModelStack
from tlkit.features.probes.probe import ProbeHead
from tlkit.features.scope import SCOPE, Scope
from tlkit.files import write_json
from tlkit.jobs.demo import SAMPLE
from tlkit.jobs.signatures import with_settings
from tlkit.models.files.sentence_modules import SENTENCE_FILES, SETTINGS
from tlkit.models.files.tokenizer_files import save_tokenizer
from tlkit.models.heads.table import WRAPPED, runner
from tlkit.models.network import takes_token_types, text_vectors
from tlkit.models.onnx.exported import FORMAT_VERSION, MODEL, OF_SENTENCES, OF_TOKENS, OnnxNetwork
from tlkit.models.onnx.int8 import to_int8
from tlkit.models.onnx.writing import Exported, check_installed, is_large, write_onnx
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.sentence_head import SentenceHead, search_prompts
from tlkit.models.stored import EXPORT_META, USUAL_LENGTH
from tlkit.reports.card import public_name
from tlkit.reports.record import versions
from tlkit.reports.results import Export
from tlkit.runs.contents import EXPORT
from tlkit.runs.folder import result_folder
from tlkit.tasks.embed import Embedding
from tlkit.tasks.table import task_of
from tlkit.training.run_files import MODEL_FILES

TOLERANCE = 1e-3  # in fp32, as a share of the largest output
LEAST_AGREEMENT = 0.95  # with --int8, of labels or as a cosine
CHECKED_TOGETHER = 8
# The entries of tlkit.json that describe a run, and on which no prediction depends.
NOT_KEPT = {
    "training",
    "data",
    "notes",
    "versions",
    "hardware",
    "baseline",
    "collapse",
    "unbeaten",
    "inputs",
    "distillation",
    "learning_curve",
    "unfair",
}


@with_settings("export")
def export(**flags: Any) -> Export:
    """Write a model as ONNX, check it against the original, and give export.json."""
    settings = ExportSettings.parse(flags)
    check_installed()
    files = [f"{MODEL}*", WEIGHTS, SCOPE, ENCODER_FOLDER.format("*/*"), *MODEL_FILES, *SENTENCE_FILES]
    folder = result_folder(settings.out, EXPORT, files, settings)
    with quietly(settings.quiet), folder as staging, torch.random.fork_rng([]), torch.no_grad():
        wants_features = settings.layers is not None or settings.combine is not None
        pretrained = PretrainedModel.of(settings, reads_stacks=not wants_features)
        if pretrained.is_decoder:
            raise TlkitError(f"{pretrained.name} is a decoder. `export` needs an encoder such as BERT.")
        has_outputs = pretrained.head not in WRAPPED or WRAPPED[pretrained.head].has_output_layer
        if not (wants_features or pretrained.record.probe or has_outputs) and pretrained.is_embedder:
            return Export(_export_embedder(staging, pretrained, settings))
        if wants_features or not (pretrained.record.probe or has_outputs):
            return Export(_export_features(staging, pretrained, settings))
        task_class, record = task_of(pretrained, settings.task), pretrained.record
        tokens = pretrained.tokens(None, record.max_length or task_class.predicting.foreign_length)
        meta: dict[str, Any] = {"task": task_class.name, "output": "logits", "max_length": tokens.max_length}
        meta["labels"] = record.labels if record.probe else task_class.label_space.of_model(pretrained)
        meta |= {
            name: value for name, value in record.entries().items() if name in task_class.predicting.export_entries
        }
        meta["record"] = {name: value for name, value in record.entries().items() if name not in NOT_KEPT}
        if record.probe:
            return Export(_export_probe(staging, ModelStack.stored(pretrained, tokens, None, settings), meta, settings))
        model = pretrained.load(task_class.head, whole=True)
        head = runner(task_class.head, model)
        module = Exported(model, lambda inputs: head.logits(model(**head.inputs(inputs))))
        if pretrained.gives_vectors and not is_large(model):
            module = Exported(model, partial(_with_vectors, model), has_vectors=True)
            if record.has_scope:
                Scope.read(pretrained.own_file(SCOPE)).write(staging / SCOPE)
        elif meta["record"].pop("has_scope", False):
            warn("An export of over 2 GB has no `confidence`, so its --min-score goes by `score`.")
        return Export(_write(staging, pretrained, module, meta, settings))


def _with_vectors(model: Any, inputs: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    output = model(**inputs, output_hidden_states=True)
    return output.logits, text_vectors(output.hidden_states, inputs["attention_mask"])


def _on_states(
    pretrained: PretrainedModel, layers: list[int], then: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
) -> Exported:
    """Return the encoder with `then` on top, which gets (batch, tokens, layers, width) and the attention mask."""
    encoder = pretrained.load("none", whole=True)

    def run(inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        states = encoder(**inputs, output_hidden_states=True).hidden_states
        return then(torch.stack([states[layer] for layer in layers], dim=2), inputs["attention_mask"])

    return Exported(encoder, run)


def _export_features(folder: Path, pretrained: PretrainedModel, settings: ExportSettings) -> dict[str, Any]:
    depth, how = pretrained.config.num_hidden_layers, settings.combine or "concat"
    layers = parse_layers(settings.layers or default_layers(depth), depth)
    length = pretrained.tokens(None, pretrained.record.max_length or USUAL_LENGTH).max_length
    module = _on_states(pretrained, layers, lambda states, _: combine(states, how))
    meta = {"task": "features", "output": "features", "layers": layers, "combine": how, "max_length": length}
    return _write(folder, pretrained, module, meta, settings)


def _export_embedder(folder: Path, pretrained: PretrainedModel, settings: ExportSettings) -> dict[str, Any]:
    """Write a graph that gives each window's sentence vector and its tokens' states, and the checkpoint's modules."""
    try:
        head = SentenceHead(pretrained)
    except TlkitError as error:
        raise TlkitError(f"{error} To export its tokens' vectors, give --layers.") from None
    encoder, length = pretrained.load("none", whole=True), pretrained.tokens(None, head.max_length).max_length

    def run(inputs: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        states, mask = encoder(**inputs).last_hidden_state, inputs["attention_mask"][..., None]
        if head.pooling == "max":
            return head(states.masked_fill(mask == 0, -1e9).amax(1)), states
        weights = {
            "mean": mask,
            "cls": mask * (mask.cumsum(1) == 1),
            "last": mask * (mask.cumsum(1) == mask.sum(1, True)),
        }
        return head((states * weights[head.pooling]).sum(1) / weights[head.pooling].sum(1)), states

    modules, prompts = pretrained.sentence_modules, search_prompts(pretrained)._asdict()
    modules.save(folder, length, pretrained.depth)
    if any(prompts.values()) and not any((modules.settings.get("prompts") or {}).values()):
        write_json(folder / SETTINGS, modules.settings | {"prompts": prompts})
    meta = {"task": Embedding.name, "output": OF_SENTENCES, "max_length": length, "width": head.width}
    meta |= {"depth": pretrained.depth, "hidden_size": pretrained.width, "source_fingerprint": pretrained.fingerprint()}
    return _write(folder, pretrained, Exported(encoder, run), meta, settings)


def _export_probe(folder: Path, stack: ModelStack, meta: dict[str, Any], settings: ExportSettings) -> dict[str, Any]:
    """Where windows can be read apart, write one graph that gives logits. Else write each encoder, and the head."""
    first, head = stack.models[0], ProbeHead.of(stack.models[0])
    design = head.design
    if len(stack.models) == 1 and not head.lstm and design.pool != "max":

        def pick(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            if design.pool == "cls":
                states = states[:, :1]
            elif design.pool:
                states = (states * (mask / mask.sum(1, keepdim=True))[..., None, None]).sum(1, keepdim=True)
            logits = head.output(head.mixed(states.flatten(0, 1))).unflatten(0, states.shape[:2])
            return logits[:, 0] if design.pool else logits

        module = _on_states(first, design.layers, pick)
        module.head = head
        return _write(folder, first, module, meta, settings)

    def write_encoder(at: int, place: Path, own: dict[str, Any]) -> dict[str, Any]:
        model, layers = stack.models[at], stack.own_layers(stack.models[at], design.layers)
        module = _on_states(model, layers, lambda states, _: states)
        own = own | {"output": "features", "layers": layers, "max_length": stack.tokens[at].max_length}
        return _write(place, model, module, own, settings)

    for at in range(1, len(stack.models)):
        write_encoder(at, folder / ENCODER_FOLDER.format(at + 1), {"task": "features"})
    head.save(folder / WEIGHTS)
    return write_encoder(0, folder, meta)


def _write(
    folder: Path, pretrained: PretrainedModel, module: Exported, meta: dict[str, Any], settings: ExportSettings
) -> dict[str, Any]:
    """Write one graph with its tokenizer and its export.json, and return the content of that."""
    save_tokenizer(folder, pretrained.tokenizer)
    module.model.config.save_pretrained(folder)
    prose, traced, *batches = _samples(pretrained, settings, meta["max_length"], takes_token_types(module.model))
    say(f"Exporting {pretrained.name}: {meta['task']}, {'int8' if settings.int8 else 'fp32'}")
    expected = [(x[0] if isinstance(x := module(**batch), tuple) else x).numpy() for batch in batches]
    if settings.int8:
        to_int8(module.model, lambda: module(**{name: x[:, :SAMPLE_TOKENS] for name, x in prose.items()}))
    write_onnx(folder / MODEL, module, traced, [meta["output"], *[OF_TOKENS] * (meta["output"] == OF_SENTENCES)])
    meta = {
        "format_version": FORMAT_VERSION,
        "model": public_name(pretrained.name, Location(hub=True)),
        "revision": pretrained.revision,
        "inputs": list(traced),
        **meta,
        "length_limit": pretrained.length_limit(),
        "int8": settings.int8,
        "bytes": sum(path.stat().st_size for pattern in (f"{MODEL}*", WEIGHTS) for path in folder.rglob(pattern)),
        "check": _check(folder / MODEL, batches, expected, meta, settings.int8),
        "versions": versions(),
    }
    write_json(folder / EXPORT_META, meta)
    return meta


def _samples(pretrained: PretrainedModel, settings: ExportSettings, length: int, types: bool) -> list[dict[str, Any]]:
    """Make a batch of prose, one to trace with, and batches of other shapes to check. The last fills the window."""
    lines = (SAMPLE / "test.jsonl").read_text(encoding="utf-8").splitlines()
    texts = settings.text or [" ".join(json.loads(line)["tokens"]) for line in lines]
    groups = [texts[start : start + CHECKED_TOGETHER] for start in range(0, len(texts), CHECKED_TOGETHER)]
    options = {"padding": True, "truncation": True, "max_length": length, "return_tensors": "pt"}
    options |= {"return_token_type_ids": types, "return_attention_mask": True}
    pairs, prose = pretrained.record.pairs, " ".join(SAMPLE_TEXT.read_text(encoding="utf-8").split())
    return [
        dict(pretrained.tokenizer(group, group[::-1] if pairs else None, **options))
        for group in [[prose], ["a", "a b c"], *groups, [" ".join(texts[at % len(texts)] for at in range(length))]]
    ]


def _check(
    path: Path, batches: list[dict[str, Any]], outputs: list[np.ndarray], meta: dict[str, Any], int8: bool
) -> dict[str, Any]:
    network, rows = OnnxNetwork(path), []
    for batch, output in zip(batches, outputs, strict=True):
        both = np.stack([output, network.run(batch)])
        both = both if both.ndim == 3 else both[:, batch["attention_mask"].numpy() == 1]
        rows.append(both.reshape(*both.shape[:2], -1))
    expected, actual = np.concatenate(rows, axis=1)
    difference, largest = float(np.abs(actual - expected).max()), float(np.abs(expected).max())
    if not (np.isfinite(difference) if int8 else difference <= TOLERANCE * max(1, largest)):
        raise TlkitError(f"The exported model differs from the original by {difference:.3g}, so it was not kept.")
    check = {"outputs_checked": len(expected), "largest_output": largest, "largest_difference": difference}
    if meta["output"] != "logits":
        norms = np.linalg.norm(actual, axis=1) * np.linalg.norm(expected, axis=1)
        check["lowest_cosine"] = float(((actual * expected).sum(1) / norms).min())
    elif len(meta["labels"]) == expected.shape[1] > 1:
        check["same_top_label"] = float((actual.argmax(1) == expected.argmax(1)).mean())
    if check.get("lowest_cosine", check.get("same_top_label", 1)) < LEAST_AGREEMENT:
        warn(
            "--int8 changes this model's outputs much. Score it with `tlkit evaluate` before use, or export it without."
        )
    return check
