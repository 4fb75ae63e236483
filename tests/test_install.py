import json
import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

import tlkit

ROOT = Path(__file__).parents[1]


def test_the_install_for_exports_has_the_projects_bounds_and_no_torch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    known = {*project["dependencies"], *(x for extra in project["optional-dependencies"].values() for x in extra)}
    listed = set((ROOT / "requirements-export.txt").read_text(encoding="utf-8").splitlines()[1:])
    assert listed <= known and not [x for x in listed if x.startswith(("torch", "transformers", "accelerate", "peft"))]


@pytest.mark.slow
def test_the_wheel_runs_the_demo_and_has_the_recipes_outside_the_checkout(model, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    paths = [str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}

    def run(*arguments):
        command = [sys.executable, "-m", "tlkit", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True)

    assert json.loads(run("recipes", "--json").stdout) == tlkit.recipes()
    demo = run("demo", "--model", model())
    assert str(tmp_path / "site") in demo.stderr
    assert "word vectors of 128 numbers" in demo.stdout
    assert len(tlkit.open_features(tmp_path / "runs/demo/features")) == 24
