"""Write tlkit/signatures, which shows editors and type checkers the keywords of each job.

Run it after changing a setting: python -m tools.write_stubs
"""

import inspect
import subprocess
import sys
from pathlib import Path
from typing import Any

import tlkit
from tlkit.runs.commands import INFERENCE, OTHERS, TASK_COMMANDS, task_names

FOLDER = Path(tlkit.__file__).with_name("signatures")
HEAD = """# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

from tlkit.engine.callbacks import Event
from tlkit.features.store import FeatureStore
from tlkit.features import embedder
from tlkit.prediction.predictor import Predictor
from tlkit.reports.results import Comparison, DataCheck, Export, Predictions, Run, Scores
from tlkit.tasks.base.task import Task
"""


def _hint(annotation: Any) -> str:
    text = str(annotation) if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return " | ".join(part.replace("typing.", "").replace("os.", "").rpartition(".")[2] for part in text.split(" | "))


def _definition(name: str, function: Any, first: str = "", last: str = "") -> str:
    signature, parts = inspect.signature(function), []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        default = "..." if isinstance(parameter.default, Path) else repr(parameter.default)
        text = f"{'*' * (parameter.kind is parameter.VAR_POSITIONAL)}{parameter.name}: {_hint(parameter.annotation)}"
        parts.append(text if parameter.default is parameter.empty else f"{text} = {default}")
    summary = (function.__doc__ or "").partition("\n\nParameters")[0]
    parts = [first or parts[0], *parts[1:], *filter(None, [last])]
    return f'def {name}({", ".join(parts)}) -> {_hint(signature.return_annotation)}:\n    """{summary}"""\n'


def _stub(name: str) -> str:
    if name == "Embedder":
        body = _definition("__init__", tlkit.Embedder.__init__, "self").replace("\n", "\n    ")
        return f"class Embedder(embedder.Embedder):\n    {body}"
    function = getattr(tlkit, name)
    if name not in TASK_COMMANDS:
        return _definition(name, function)
    returned = _hint(inspect.signature(function).return_annotation)
    return (
        f"@overload\n{_definition(name, function, 'task: str')}@overload\n"
        f'def {name}(task: type[Task], **settings: Any) -> {returned}:\n    """Take the same settings as for '
        f'{task_names(name)[0]!r}, with the options of your own task."""\n'
    )


def stubs() -> dict[str, str]:
    """Return the text of each file, by its name."""
    texts = {"__init__.pyi": HEAD.partition("\n")[0] + "\n"}
    for name in (*TASK_COMMANDS, *INFERENCE, *OTHERS, "Embedder"):
        path, text = f"{name.lower()}.pyi", HEAD + _stub(name)
        for command in (["check", "--fix-only", "--quiet"], ["format"]):
            arguments = [sys.executable, "-m", "ruff", *command, "--stdin-filename", str(FOLDER / path)]
            text = subprocess.run(arguments, input=text, capture_output=True, text=True, check=True).stdout
        texts[path] = text
    return texts


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in stubs().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
