"""Bringing stored settings up to date. A setting that they predate gets the value that repeats their run."""

from typing import Any

from tlkit.config.fields import Settings

FORMAT_VERSION = 2
# For each version of the recipe format, the settings that came with it, and the values that repeat earlier runs.
IMPLIED_BEFORE: dict[int, dict[str, Any]] = {
    2: {"long_text": "cut", "few_shot": False, "calibrate": False, "refit": False}
}


def migrate(kind: type[Settings], values: dict[str, Any], version: int) -> dict[str, Any]:
    """Return settings that were stored in `version` as the present version would store them.

    tlkit writes every setting of a run. A recipe that a user wrote leaves some to the defaults, and is not changed.
    """
    for newer in range(version + 1, FORMAT_VERSION + 1) if "adam_epsilon" in values else ():
        values = {name: x for name, x in IMPLIED_BEFORE[newer].items() if name in kind.model_fields} | values
    return values
