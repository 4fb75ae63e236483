"""The cards of the reference runs, and the tables that are made from them."""

import json
import re
import shlex

import pytest
from huggingface_hub import ModelCard

import tlkit
from benchmarks import keep_card, results
from tests import tiny
from tlkit.cli import main as cli
from tlkit.config.fields import Location
from tlkit.runs.commands import settings_class

LAB_CARDS = sorted(keep_card.CARDS.glob("lab-*"))
CARDS = sorted({path.parent for path in keep_card.CARDS.glob("*/README.md")} - set(LAB_CARDS))
STAND_INS = {
    "text-classification": ("bert", "AutoModelForSequenceClassification", ("bad", "good")),
    "token-classification": ("bert", "AutoModelForTokenClassification", ("O", "B-PER", "I-PER")),
    "sentence-similarity": ("bert", "AutoModel"),
    "multiple-choice": ("bert", "AutoModelForMultipleChoice"),
    "text2text-generation": ("t5",),
}


def settings_of(command, monkeypatch):
    """Without the names of files, which are the user's to give."""
    found = []
    monkeypatch.setattr(
        cli, "_execute", lambda name, task, flags, _: found.append(settings_class(name, task).parse(flags))
    )
    cli.main(shlex.split(command)[1:])
    (settings,) = found
    return {x: value for x, value in settings if x == "model" or not (x == "notes" or settings.marker(x, Location))}


@pytest.mark.parametrize("folder", CARDS, ids=lambda folder: folder.name)
def test_a_card_has_hub_metadata_an_example_that_runs_and_no_path(folder, model, tmp_path):
    card = ModelCard((folder / "README.md").read_text(encoding="utf-8"))
    assert re.search(rf"{card.data.base_model} at [0-9a-f]{{40}}", card.text)
    (code,) = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    scores = {(x.dataset_split, x.metric_type): x.metric_value for x in card.data.eval_results}
    assert scores and scores == pytest.approx({key: metrics[key[0]][key[1]] for key in scores}, abs=1e-6)
    stand_in = model(*STAND_INS[card.data.pipeline_tag.replace("feature-extraction", "token-classification")])
    if "relations" in card.data.tags:  # No checkpoint of transformers' has this head.
        flags = {"train": tiny.related(8), "dev": "none", "max_steps": 1, "out": tmp_path}
        stand_in = tlkit.finetune("relations", model=model(), **flags).path
    exec(code.replace('"FOLDER"', repr(str(stand_in))), names := {})
    assert len(names["result"]) == 1
    for file in [folder / "README.md", *folder.rglob("*.json")]:
        assert not re.search(r"[\s\"'(](/|\.\./|~/)\w+/", file.read_text(encoding="utf-8")), file


@pytest.mark.parametrize("reference", results.references(), ids=lambda reference: reference.card)
def test_a_recipe_still_has_the_settings_of_its_card(reference, monkeypatch):
    text = (keep_card.CARDS / reference.card / "README.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^    (tlkit .*)", text, re.MULTILINE)
    recipe = f"tlkit run {reference.recipe} {reference.flags} --data somewhere --out run"
    stated, ran = (settings_of(line, monkeypatch) for line in (recipe, command))
    chosen = results.records(keep_card.CARDS / reference.card)[0]["training"].get("chosen", ())
    assert stated | {name: ran[name] for name in chosen if stated[name] is None} == ran


@pytest.mark.parametrize("folder", LAB_CARDS, ids=lambda folder: folder.name)
def test_a_card_of_the_lab_has_its_recipes_settings_and_no_path(folder, monkeypatch):
    text = (folder / "README.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^    (tlkit .*)", text, re.MULTILINE)
    data = "" if command.startswith("tlkit ablate") else "--data somewhere"
    recipe = f"tlkit run lab/{folder.name.removeprefix('lab-')} {data} --out run"
    assert settings_of(recipe, monkeypatch) == settings_of(command, monkeypatch)
    assert not re.search(r"[\s\"'(=](/|\.\./|~/)\w+/", text + (folder / "metrics.json").read_text(encoding="utf-8"))


def test_the_tables_are_those_of_the_cards():
    for page, text in results.pages().items():
        assert results.TABLE.search(text) and page.read_text(encoding="utf-8") == text


def test_a_kept_card_gives_its_row_and_holds_no_data_or_weights(model, tmp_path):
    data = {"train": tiny.reviews(16), "dev": tiny.reviews(8, seed=1)}
    run = tlkit.finetune("classify", model=model(), **data, seeds=2, max_steps=1, out=tmp_path / "run")
    keep_card.main(run.path, "reviews", cards=tmp_path / "cards")
    kept = {file.name for file in (tmp_path / "cards").rglob("*.*")}
    assert kept == {"README.md", "tlkit.json", "metrics.json"}
    reference = results.Reference("reviews", "Reviews", "a/recipe", {"dev accuracy": "90.0"})
    first, second = (100 * scores["dev"]["accuracy"] for scores in run.metrics["runs"].values())
    measured = f"{(first + second) / 2:.2f} \u00b1 {abs(first - second) / 2**0.5:.2f}"
    row = results.table([reference], tmp_path, tmp_path / "docs/page.md").splitlines()[-1]
    assert row.startswith("| [Reviews](../cards/reviews/README.md) |")
    assert f"| `a/recipe` | Dev accuracy | {measured} | 90.0 | 2 |" in row
