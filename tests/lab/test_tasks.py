import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import tlkit
from tests import parts, tiny
from tlkit import TlkitError, lab
from tlkit.cli.main import main

ROWS, DEV = tiny.rewrites(64), tiny.rewrites(7, seed=1)[:6] + tiny.rewrites(1, seed=2)
COMMON = {
    "width": 16,
    "vocabulary_size": 400,
    "learning_rate": 0.02,
    "max_steps": 50,
    "batch_size": 8,
    "eval_every": 50,
}
SMALL = COMMON | {"inner_width": 16, "depth": 1, "heads": 2}
COLOURS = {"red": (250, 0, 0), "green": (0, 250, 0), "blue": (0, 0, 250), "white": (250, 250, 250)}


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    out = tmp_path_factory.mktemp("parent")
    return tlkit.finetune(lab.Transformer, train=ROWS, dev=DEV, **SMALL, also_exact=200, out=out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "flags"),
    [
        (lab.Gru, COMMON),
        (lab.MaskPredict, SMALL | {"max_steps": 120, "eval_every": 120}),
        (lab.BackTranslation, SMALL | {"target_text": [{"text": "Omar left"}] * 9, "back_from": 1, "max_steps": 80}),
    ],
)
def test_a_translator_learns_resumes_and_is_scored_alike_once_saved(parent, tmp_path, task, flags):
    flags = {"train": ROWS, "dev": DEV, **flags}
    run = tlkit.finetune(task, **flags, out=tmp_path / "whole")
    assert run.metrics["dev"]["exact_match"] == 1 > run.metrics["dev_wrong_source"]["exact_match"]
    with parts.stopping(20):
        tlkit.finetune(task, **flags, out=tmp_path / "stopped")
    assert torch.equal(parts.weights(tlkit.finetune(task, **flags, out=tmp_path / "stopped")), parts.weights(run))
    assert tlkit.evaluate(model=run, data=DEV, out=tmp_path / "scores")["chrf"] == run.metrics["dev"]["chrf"]
    assert tlkit.compare(tmp_path / "scores", parent, run)["systems"][1]["verdict"] == "no clear difference"


def test_the_command_line_has_a_runs_own_flags_and_needs_no_task(parent, tmp_path, capsys):
    data = tiny.write_jsonl(tmp_path / "dev.jsonl", DEV)
    main(["evaluate", "--model", str(parent.path), "--data", str(data), "--exact-search", "200", "--json"])
    scores = json.loads(capsys.readouterr().out)
    expected = {"exact_match": 1, "beam_search_errors": 0, "exact_empty": 0, "capped": 0}
    assert all({name: x[name] for name in expected} == expected for x in (scores, parent.metrics["dev_exact_search"]))
    assert tlkit.run(parent.path, train=ROWS, dev=DEV, out=tmp_path / "again").metrics == parent.metrics
    tokens = tlkit.load(parent).task.tokens
    assert tokens.text_of(tokens.texts(["a </s> <pad> \u4e2d"])[0].tolist()) == "a </s> <pad> \u4e2d"
    with pytest.raises(TlkitError, match="model of its own task"):
        tlkit.Embedder(parent)


@pytest.mark.parametrize("reset", ["none", "embeddings", "inner"])
def test_a_child_starts_from_its_parent_but_for_what_is_reset(parent, tmp_path, reset):
    rows = [{"source": "zebra zebra very good", "target": "Omar zebra"}] * 4
    flags = SMALL | {"max_steps": 1, "learning_rate": 1e-12, "seed": 2}
    child = tlkit.finetune(lab.Transformer, model=parent, reset=reset, train=rows, dev="none", **flags, out=tmp_path)
    old, new = parts.tensors(parent), parts.tensors(child)
    before, after = (tlkit.load(run).task.tokens.texts(["Omar"])[0] for run in (parent, child))
    assert before != after and len(before) == 1
    assert torch.allclose(old["embedding.weight"][before], new["embedding.weight"][after]) == (reset != "embeddings")
    assert torch.allclose(*(x["encoder.sublayers.0.query.weight"] for x in (old, new))) == (reset != "inner")


def test_mistakes_are_named(parent, model, tmp_path):
    for changes, cause in [
        ({"model": parent, "width": 8}, "It had --width 16"),
        ({"model": parent, "heads": 4}, "It had --heads 2"),
        ({"model": model()}, "Leave --model out"),
        ({"lora_rank": 4}, "has its own"),
        ({"heads": 3}, "multiple of 3"),
        ({"decoder_order": "sf"}, "--decoder-order"),
    ]:
        with pytest.raises(TlkitError, match=cause):
            tlkit.finetune(lab.Transformer, train=ROWS, dev=DEV, **SMALL | changes, out=tmp_path)


def test_a_tag_chooses_the_language(tmp_path):
    rows = [{"source": "we met", "target": x, "language": name} for name, x in (("up", "WE MET"), ("back", "met we"))]
    run = tlkit.finetune(lab.Transformer, train=rows * 8, dev=rows, **SMALL, out=tmp_path)
    assert [x["output"] for x in tlkit.load(run).predict(rows)] == ["WE MET", "met we"]
    assert tlkit.load(run, language="back").predict(["we met"])[0]["output"] == "met we"
    with pytest.raises(TlkitError, match="back, up"):
        tlkit.load(run).predict(["we met"])


def test_a_language_model_beats_unigram_counts_on_plain_text(tmp_path):
    (tmp_path / "text.txt").write_text("".join(f"{x} met {x} then {x} left {x} in {x}\n" for x in tiny.PEOPLE * 4))
    flags = SMALL | {"train": tmp_path / "text.txt", "dev": tmp_path / "text.txt", "segment": 3, "memory": 3}
    run = tlkit.finetune(lab.TransformerXl, **flags, out=tmp_path / "run")
    scores, counts = run.metrics["dev"], np.array([20] * 4 + [16] * 5)
    shares = (counts + 1) / (counts.sum() + len(tlkit.load(run).task.tokens.tokenizer))
    assert run.metrics["dev_unigram_counts"]["perplexity"] == pytest.approx(np.exp(-counts @ np.log(shares) / 160))
    assert (
        scores["perplexity"] < 3 and tlkit.evaluate(model=run, data=flags["dev"])["perplexity"] == scores["perplexity"]
    )
    assert tlkit.evaluate(model=run, data=flags["dev"], scoring_memory=0)["perplexity"] > scores["perplexity"]
    assert tlkit.load(run).predict(["Ana met Ana"])[0]["tokens"] == 4


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "patch_size": 56}
        transformers.ViTModel(transformers.ViTConfig(**sizes, intermediate_size=8)).save_pretrained(folder / "vision")
    (folder / "vision/preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5], "image_std": [1, 1, 1]}')
    for name, colour in COLOURS.items():
        Image.new("RGB", (40, 30), colour).save(folder / f"{name}.png")
    rows = [{"image": f"{name}.png", "caption": f"{x} {name} wall"} for name in COLOURS for x in ("A", "The")]
    return {"images": folder, "vision_model": str(folder / "vision"), "train": rows * 2, "dev": rows}


def test_an_aligner_finds_each_image_and_draws_its_phrases(pictures, tmp_path):
    run = tlkit.finetune(lab.Aligner, **pictures, **COMMON | {"batch_size": 1, "dropout": 0}, out=tmp_path / "run")
    assert (run.metrics["dev"]["mean_recall"], run.metrics["dev_wrong_image"]["image_recall_1"]) == (1, 0)
    predictions = tlkit.load(run, images=pictures["images"], beta=1e6).predict(
        [("red.png", "A red wall"), ("blue.png", "")]
    )
    assert [[x["phrase"] for x in row["alignment"]] for row in predictions] == [["A red wall"], []]
    lab.draw_alignments(predictions, tmp_path / "page.png", pictures["images"])
    assert Image.open(tmp_path / "page.png").width == 720
    with pytest.raises(TlkitError, match="--images"):
        tlkit.load(run).predict([("red.png", "A wall")])


def test_a_captioner_names_each_images_colour(pictures, tmp_path, capsys):
    run = tlkit.finetune(lab.Captioner, **pictures, **COMMON | {"dropout": 0}, out=tmp_path)
    printed = capsys.readouterr().err
    assert "repeats the text" in printed and "another label" not in printed
    predictions = tlkit.load(run, images=pictures["images"]).predict([f"{name}.png" for name in COLOURS])
    assert [x["output"].split()[1] for x in predictions] == list(COLOURS)
    assert run.metrics["dev"]["exact_match"] == 0.5 > run.metrics["dev_wrong_image"]["exact_match"]
