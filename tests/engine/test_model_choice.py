"""The model that is chosen where none is named."""

import gzip

import pytest
import torch
import yaml

import tlkit
from tests import tiny
from tlkit.config.migrations import migrate
from tlkit.data.text.language import foreign_text
from tlkit.engine import devices, model_choice
from tlkit.engine.model_choice import ENCODER, MINILM, MULTILINGUAL_MINILM, Need, chosen_model
from tlkit.reports.record import read_record
from tlkit.runs.commands import settings_class
from tlkit.tasks.table import TASKS
from tlkit.training.splits import read_splits
from tlkit.training.starting_model import with_model_and_classes

ENGLISH = ["The parcel came three days late, and the box was torn.", "I would like to have my money back, please."]
GERMAN = ["Das Paket kam drei Tage zu spät, und der Karton war zerrissen.", "Ich möchte bitte mein Geld zurück."]
ROBERTA, XLM, E5 = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "intfloat/e5-small-v2"


def rows(texts, classes=2, each=3):
    return [{"text": f"{texts[at % 2]} {at}", "label": at % classes} for at in range(classes * each)]


@pytest.mark.parametrize(
    ("command", "task", "flags", "expected"),
    [
        ("finetune", "classify", {"train": rows(ENGLISH)}, E5),
        ("finetune", "classify", {"train": rows(ENGLISH, classes=20)}, MINILM),
        ("finetune", "classify", {"train": rows(GERMAN)}, MULTILINGUAL_MINILM),
        ("finetune", "classify", {"train": rows(ENGLISH, each=100)}, ROBERTA),
        ("finetune", "classify", {"train": rows(GERMAN, each=100)}, XLM),
        ("finetune", "classify", {"train": rows(ENGLISH), "lora_rank": 4}, ROBERTA),
        ("finetune", "classify", {"labels": ["late", "refund"], "unlabelled": rows(GERMAN)}, MULTILINGUAL_MINILM),
        ("finetune", "classify", {"train": rows(ENGLISH), "teacher": "t", "unlabelled": rows(ENGLISH)}, MINILM),
        ("finetune", "regress", {"train": rows(GERMAN)}, XLM),
        ("finetune", "regress", {"train": rows(GERMAN), "model": "mine"}, "mine"),
        ("probe", "classify", {"train": rows(ENGLISH)}, E5),
    ],
)
def test_it_follows_the_task_the_labels_and_the_language(command, task, flags, expected, capsys):
    settings = settings_class(command, task).parse(flags | {"out": "unused"})
    assert with_model_and_classes(settings, *read_splits(TASKS[task], settings)).model == expected
    assert (f"Chosen: --model {expected}, " in capsys.readouterr().err) == ("model" not in flags)


def test_a_gpu_gets_an_embedder_of_base_size(monkeypatch):
    monkeypatch.setattr(devices, "choose_device", lambda name: torch.device("cuda"))
    assert "base" in chosen_model(Need("embedder", 2), ENGLISH, "auto")


def test_a_small_foreign_part_gets_a_warning(capsys):
    assert chosen_model(ENCODER, ENGLISH * 36 + GERMAN * 4, "cpu") == ROBERTA
    assert f"give --model {XLM}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "这个产品很好",
        "Привет мир",
        "где мой заказ",
        "Kde je moje objednávka? Ještě nedorazila.",
        "¿Dónde está mi pedido?",
    ],
)
def test_other_languages_are_told_from_a_few_words(text):
    assert foreign_text([text]).share == 1


@pytest.mark.parametrize("texts", [[], [""], ["ok"], ["12 3.5", "99"] * 40, ["u r so gr8 lol c u l8r"] * 9])
def test_slang_and_numbers_are_not_foreign(texts):
    assert foreign_text(texts).share == 0


@pytest.mark.parametrize("language", ["en", "de", "cs", "fr"])
def test_multi30k(shared, language):
    texts = gzip.decompress((shared / f"multi30k/val.{language}.gz").read_bytes()).decode().splitlines()
    for sample in (texts[:4], texts[:400]):
        assert chosen_model(ENCODER, sample, "cpu") == (ROBERTA if language == "en" else XLM)


def test_the_recipe_stores_the_choice_and_a_stopped_run_keeps_its_model(embedder, model, tmp_path, monkeypatch):
    def stop(event):
        if event.step == 2:
            raise KeyboardInterrupt

    flags = {"train": tiny.reviews(8), "dev": "none", "max_steps": 3, "save_every": 1, "out": tmp_path}
    monkeypatch.setattr(model_choice, "chosen_model", lambda *_: embedder)
    with pytest.raises(KeyboardInterrupt):
        tlkit.finetune("classify", callbacks=stop, **flags)
    monkeypatch.setattr(model_choice, "chosen_model", lambda *_: model())
    tlkit.finetune("classify", **flags)
    assert (tmp_path / yaml.safe_load((tmp_path / "recipe.yaml").read_text())["model"]).samefile(embedder)


def test_an_earlier_recipe_with_no_model_keeps_the_default_of_its_time():
    schema = settings_class("finetune", "classify")
    assert migrate(schema, {}, 3) == {"model": ROBERTA, "use_names": False, "fit_head": False, "out_of_fold": False}
    assert migrate(schema, {"teacher": "t"}, 2)["model"] == MINILM and migrate(schema, {}, 4) == {"out_of_fold": False}


@pytest.mark.parametrize(("texts", "warns"), [(GERMAN, True), (ENGLISH, False)])
def test_a_named_english_model_gets_a_warning_for_other_text(embedder, tmp_path, monkeypatch, capsys, texts, warns):
    monkeypatch.setattr(
        model_choice, "has_english_vocabulary", lambda tokenizer: True
    )  # Its words are too few to tell.
    for job in (
        lambda: tlkit.finetune("classify", model=embedder, train=rows(texts), max_steps=1, out=tmp_path),
        lambda: tlkit.Embedder(embedder).sentences(texts),
        lambda: tlkit.load(embedder, labels=["good", "bad"]).predict(texts),
    ):
        job()
        assert capsys.readouterr().err.count("is an English model") == warns


@pytest.mark.slow
def test_an_ablation_keeps_the_model_of_its_base(embedder, model, tmp_path, monkeypatch):
    monkeypatch.setattr(model_choice, "chosen_model", lambda need, *_: embedder if need.classes else model())
    (base := tmp_path / "base.yaml").write_text("command: finetune classify\nfew_shot: true\nmax_steps: 1\n")
    data = {"train": tiny.reviews(8), "dev": tiny.reviews(4, 1), "seeds": 1, "out": tmp_path / "out"}
    tlkit.ablate(base=base, changes=["plain: few_shot=false"], **data)
    assert len({read_record(run).base_model.name for run in tmp_path.glob("out/*/seed-1")}) == 1
