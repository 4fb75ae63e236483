"""Code that the manual shows, for the tests that run it."""

import re
from pathlib import Path


def own_task(name):
    """Return a task of docs/reference/own-task.md."""
    page = Path(__file__).parents[2].joinpath("docs/reference/own-task.md").read_text()
    (code,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if f"class {name}(" in block)
    assert code.count("\n") < 40
    names = {"__name__": "__main__"}
    exec(re.split(r"\n.*tlkit\.finetune", code)[0], names)
    return names[name]
