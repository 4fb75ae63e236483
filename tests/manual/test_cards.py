"""The cards of the reference runs, and the tables that are made from them."""

import json
import re
import shlex

import pytest
import yaml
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


@pytest.mark.parametrize("name", results.PAGES)
def test_the_tables_are_those_of_the_cards(name):
    text = (results.ROOT / name).read_text(encoding="utf-8")
    assert results.BLOCK.search(text)
    assert text == results.current(results.ROOT / name), "Run `python -m benchmarks.results`."


def test_the_results_page_shows_every_table_once_and_every_card():
    blocks = list(results.BLOCK.finditer((results.ROOT / results.PAGES[0]).read_text(encoding="utf-8")))
    index = yaml.safe_load((keep_card.CARDS / "index.yaml").read_text(encoding="utf-8"))
    names = {*index["tables"], *(x.table for x in results.references() if x.table)}
    assert sorted(block[2] for block in blocks) == sorted(names)
    shown = {card for block in blocks for card in re.findall(r"cards/([\w-]+)/README\.md", block[0])}
    assert shown == {folder.name for folder in CARDS + LAB_CARDS}


def test_a_block_is_written_from_its_card_on_the_scale_of_100(tmp_path):
    gain = {"difference": 0.031, "interval": [-0.002, 0.064]}
    test = {"f1": 0.5, "beam_bleu": 30.54, "perplexity": 1897.2, "gain": gain}
    (tmp_path / "cards/one").mkdir(parents=True)
    (tmp_path / "cards/one/metrics.json").write_text(json.dumps({"test": test, "std": {"test": {"f1": 0.012}}}))
    entry = {"header": [*test, "blank"], "rows": {"one": [[*(f"{{test.{name}}}" for name in test), ""]]}}
    (tmp_path / "cards/index.yaml").write_text(json.dumps({"recipes": [], "tables": {"mine": entry}}))
    page = tmp_path / "page.md"
    page.write_text("Above\n<!-- python -m benchmarks.results: mine -->old<!-- end -->\nBelow")
    assert results.current(page, tmp_path).splitlines() == [
        "Above",
        "<!-- python -m benchmarks.results: mine -->",
        "",
        "| f1 | beam_bleu | perplexity | gain |",
        "| --- | --- | --- | --- |",
        "| 50.0 \u00b1 1.2 | 30.5 | 1,897.2 | +3.1 (-0.2 to +6.4) |",
        "",
        "<!-- end -->",
        "Below",
    ]


def test_a_kept_card_gives_its_row_and_holds_no_data_or_weights(model, tmp_path):
    data = {"train": tiny.reviews(16), "dev": tiny.reviews(8, seed=1)}
    run = tlkit.finetune("classify", model=model(), **data, seeds=2, max_steps=1, out=tmp_path / "run")
    keep_card.main(run.path, "reviews", cards=tmp_path / "cards")
    kept = {file.name for file in (tmp_path / "cards").rglob("*.*")}
    assert kept == {"README.md", "tlkit.json", "metrics.json"}
    reference = results.Reference("reviews", "a/recipe", data="Reviews", published={"dev accuracy": "90.0"})
    first, second = (100 * scores["dev"]["accuracy"] for scores in run.metrics["runs"].values())
    measured = f"{(first + second) / 2:.2f} \u00b1 {abs(first - second) / 2**0.5:.2f}"
    row = results.recipe_table([reference], tmp_path, tmp_path / "docs/page.md").splitlines()[-1]
    assert row.startswith("| [Reviews](../cards/reviews/README.md) |")
    assert f"| `a/recipe` | Dev accuracy | {measured} | 90.0 | 2 |" in row
