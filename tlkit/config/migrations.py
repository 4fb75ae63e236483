"""Bringing stored settings up to date. A setting that they predate gets the value that repeats their run."""

from typing import Any

from tlkit.config.fields import Settings
from tlkit.config.settings import AUTO

FORMAT_VERSION = 7
# For each version of the recipe format, the settings that came with it, and the values that repeat earlier runs.
IMPLIED_BEFORE: dict[int, dict[str, Any]] = {
    2: {"long_text": "cut", "start_share": 0.0, "mask_split": "80/10/10"}
    | dict.fromkeys(("few_shot", "calibrate", "refit", "sampled_softmax", "select", "vary_windows", "solve"), False),
    3: {},  # It has `span_end`, which is left to the data.
    4: {"use_names": False, "fit_head": False},
    5: {"out_of_fold": False},
    6: {},  # It has the settings of embedders and of relations, `dimensions` and `names`.
    7: {},  # It has `static`, and an embedder's `teacher`.
}
TAGGERS_BEFORE_6 = {"few_shot": False, "calibrate": False}  # Only classifiers had these.
MODEL_BEFORE_4, STUDENT_BEFORE_4 = "FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"
REMOVED = ("compile",)  # settings that never changed a result
# The recipe of `adapt` holds only the settings of its stages that were given. Version 1 had these for the rest.
STAGE: dict[str, Any] = {"epochs": 3, "learning_rate": 5e-5, "batch_size": 16, "mask_rate": 0.15}
STAGE |= {"mask_split": "80/10/10", "sampled_softmax": False, "start_share": 0.0}
STAGES_OF_VERSION_1 = {"dapt": STAGE, "tapt": STAGE | {"epochs": 20, "learning_rate": 1e-4}}


def migrate(schema: type[Settings], values: dict[str, Any], version: int) -> dict[str, Any]:
    """Return settings that were stored in `version` as the present version would store them."""
    values = {name: value for name, value in values.items() if name not in REMOVED}
    if version < 6 and "names" in schema.model_fields:
        values = {name: x for name, x in TAGGERS_BEFORE_6.items() if name in schema.model_fields} | values
    for newer in range(version + 1, FORMAT_VERSION + 1):
        values = {name: x for name, x in IMPLIED_BEFORE[newer].items() if name in schema.model_fields} | values
    if version < 4 and getattr(schema.model_fields.get("model"), "default", None) == AUTO:
        values = {"model": STUDENT_BEFORE_4 if values.get("teacher") else MODEL_BEFORE_4} | values
    if version == 1 and "mask_rate" in values:
        values = {"dev_mask_rate": values["mask_rate"]} | values
    if version == 1 and "tapt" in schema.model_fields:
        names = ["tapt"] if values.get("corpus", "unknown") is None else ["dapt", "tapt"]
        values = values | {name: _stage(name, values.get(name) or {}) for name in names}
    return values


def _stage(name: str, given: dict[str, Any]) -> dict[str, str]:
    given = {key.replace("-", "_"): value for key, value in given.items()}
    has_own_rate = name == "dapt" and (given.get("lora_rank") or given.get("freeze_layers") == "all")
    fixed = {key: x for key, x in STAGES_OF_VERSION_1[name].items() if key != "learning_rate" or not has_own_rate}
    fixed["dev_mask_rate"] = (fixed | given)["mask_rate"]
    return {key: str(value) for key, value in (fixed | given).items()}
