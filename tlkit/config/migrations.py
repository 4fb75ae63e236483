"""Bringing stored settings up to date. A setting that they predate gets the value that repeats their run."""

from typing import Any

FORMAT_VERSION = 2
# For each version of the recipe format, the commands that gained a setting, and the value that they had before.
IMPLIED_BEFORE: dict[int, dict[str, dict[str, Any]]] = {2: {"glue": {"long_text": "cut"}}}


def migrate(command: str, values: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the settings of `command` that were stored in `version`, as the present version would store them."""
    for newer in range(version + 1, FORMAT_VERSION + 1):
        values = IMPLIED_BEFORE[newer].get(command, {}) | values
    return values
