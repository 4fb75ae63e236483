"""The notebook in examples/ runs from top to bottom."""

from pathlib import Path

import nbformat
import numpy as np
import pytest
import yaml

from tests import tiny

NOTEBOOK = Path(__file__).parents[2] / "examples/three-jobs.ipynb"


@pytest.fixture
def cells():
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbformat.validate(notebook)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_it_is_stored_without_outputs(cells):
    assert cells and not any(cell.outputs or cell.execution_count for cell in cells)


@pytest.mark.slow
def test_its_cells_do_the_three_jobs(cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.save_model(tmp_path / "distilbert/distilroberta-base", "roberta")
    names = {}
    for cell in cells:
        exec(cell.source, names)

    assert yaml.safe_load((names["tagger"].path / "recipe.yaml").read_text())["model"] == "../adapted"
    assert names["scores"]["examples"] == 24 and 0 <= names["scores"]["f1"] <= 1
    assert "entities" in names["predictions"][0]
    assert [array.shape for array in names["vectors"]] == [(len(words), 32) for words in names["sentences"]]
    assert np.linalg.norm(names["ships"]) == pytest.approx(1, abs=1e-5)
    assert all(-1 < cosine < 1 - 1e-5 for cosine in names["similarity"].values())  # the sentence changes the vector
    rows = tiny.read_jsonl(names["sample"] / "test.jsonl")
    assert len(names["store"].features) == sum(len(row["tokens"]) for row in rows) and len(names["neighbours"]) == 3
