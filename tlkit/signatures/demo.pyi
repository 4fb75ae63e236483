# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from os import PathLike
from typing import Any

def demo(
    *, model: str | PathLike[str] = "distilbert/distilroberta-base", out: str | PathLike[str] = ..., quiet: bool = False
) -> dict[str, Any]:
    """Run each job on a small model-labelled sample, and return each one's result."""
