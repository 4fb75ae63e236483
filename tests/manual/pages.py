"""Code that the manual shows, for the tests that run it."""

import re
from pathlib import Path


def own_head():
    """Return the task of the manual's head."""
    page = Path(__file__).parents[2].joinpath("docs/own-task.md").read_text()
    (code,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "(Head):" in block)
    assert code.count("\n") < 40
    names = {"__name__": "__main__"}
    exec(code.partition("\nrun = ")[0], names)
    return names["Attending"]
