import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import tlkit
from tlkit.tasks.table import TASKS

ROOT = Path(tlkit.__file__).parent
OTHER_MEANINGS = [("spans", "store.py"), ("spans", "spacy.py"), ("tag", "predicted.py"), ("ner", "conllu.py")]
OTHER_MEANINGS += [
    ("ner", "prodigy.py"),
    ("classify", "record_migration.py"),
    ("embed", "stack.py"),
    ("tag", "name_lists.py"),
]
OTHER_MEANINGS += [("relations", f"{x}.py") for x in ("files", "bioc", "brat", "label_studio", "linked_rows")]
OTHER_MEANINGS += [("relations", "other_labels.py"), ("relations", "relations.py")]
MODULES = [path for path in ROOT.rglob("*.py") if path.name != "__init__.py"]


def test_no_code_outside_tasks_asks_which_task_it_has():
    """A column may happen to have a task's name, and a migration knows what a task's old records lacked."""
    classes = {cls.__name__ for task in TASKS.values() for cls in task.__mro__ if "tlkit.tasks" in cls.__module__}
    for path in (path for path in MODULES if "tasks" not in path.relative_to(ROOT).parts):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            is_name = isinstance(node, ast.Constant) and node.value in TASKS
            is_allowed = path.name == "columns.py" or (getattr(node, "value", None), path.name) in OTHER_MEANINGS
            assert not is_name or is_allowed, f"{path}:{node.lineno}"
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
                assert not classes & {x.id for x in ast.walk(node.args[1]) if isinstance(x, ast.Name)}, path


def test_no_folder_has_more_than_twenty_modules():
    assert max(Counter(path.parent for path in MODULES).values()) <= 20


def test_the_lab_uses_the_public_interface_alone():
    for path in (ROOT / "lab").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tlkit") and "tlkit.lab" not in node.module:
                public = {"tlkit": tlkit.__all__, "tlkit.tasks": tlkit.tasks.__all__}.get(node.module, [])
                assert {alias.name for alias in node.names} <= set(public), f"{path}:{node.lineno}"


def test_the_jobs_that_run_an_export_import_no_torch():
    code = "import sys, tlkit; tlkit.evaluate, tlkit.predict, tlkit.serve; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_task_is_small():
    members = {*dir(tlkit.Task), *tlkit.Task.__annotations__, "tokens"}
    assert len([name for name in members if not name.startswith("_")]) <= 35


def test_a_member_of_a_part_is_refused_on_the_task_itself():
    with pytest.raises(tlkit.TlkitError, match="It is `majority` of the task's part `baselines`"):
        type("Old", (tlkit.Task,), {"baseline": lambda *_: None})
