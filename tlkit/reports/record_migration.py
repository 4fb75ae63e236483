"""Bringing an older tlkit.json up to the present version. No other code needs to know what those lacked."""

import shlex
from itertools import pairwise
from typing import Any

from tlkit.labels import positive_class, sorted_labels

# Members of a user's task that have become parts, where it matters to opening a run which part that is.
PARTS = dict.fromkeys(("batch_size", "pretraining_texts", "start_head", "strata", "weigh_targets"), "training")
PARTS |= {"target_weights": "objective", "example_key": "scoring"}


def migrated(entries: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        entries = _lacked_in_version_1(entries) | entries
    if version < 3 and "task" in entries:
        entries = _lacked_in_version_2(entries) | entries
        if "task_overrides" in entries:
            entries["task_overrides"] = sorted({PARTS.get(name, name) for name in entries["task_overrides"]})
    return entries


def _lacked_in_version_1(entries: dict[str, Any]) -> dict[str, Any]:
    """Its earliest files chose the positive class by name, sorted unnumbered classes, and had one mask rate."""
    if "priors" not in entries and entries.get("task") != "classify":
        return {"dev_mask_rate": entries["mask_rate"]} if "mask_rate" in entries else {}
    labels = entries.get("labels", [])
    positive = {"positive_label": positive_class(labels, {})} if len(labels) == 2 else {}
    return positive | {"has_class_numbers": False if labels == sorted_labels(labels) else None}


def _lacked_in_version_2(entries: dict[str, Any]) -> dict[str, Any]:
    """Its flags stood only in its command, and the head of `spans` was a token classifier inside the model."""
    words = [*shlex.split(entries.get("command", "")), ""]
    flags = {word[2:].replace("-", "_"): value for word, value in pairwise(words) if word.startswith("--")}
    columns = {name.removesuffix("_column"): value for name, value in flags.items() if name.endswith("_column")}
    head = {"head": "entity_spans"} if entries.keys() >= {"outputs", "overlap"} else {}
    return {"flags": [*flags, *(x[3:] for x in flags if x.startswith("no_"))], "named_columns": columns} | head
