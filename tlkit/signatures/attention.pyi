# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from os import PathLike
from pathlib import Path

def attention(
    *,
    model: str | PathLike[str] = "auto",
    text: str,
    out: str | PathLike[str],
    trust_remote_code: bool = False,
    revision: str | None = None,
    pair: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Write a page on which to browse a model's attention over a text."""
