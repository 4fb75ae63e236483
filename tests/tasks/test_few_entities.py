"""Taggers from a few sentences, from unlabelled text and from a list of names."""

import json

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.data.tagging.tags import spans
from tlkit.metrics.calibration import ScoreMap
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.record import read_record
from tlkit.tasks import Ner, Reader, Spans, TrainingData, kinds
from tlkit.tasks.base import swapping
from tlkit.tasks.spans import outputs
from tlkit.training import defaults
from tlkit.training.lineage import lineage_of
from tlkit.training.unlabelled import pool_tags, self_tagging

QUICK = {"learning_rate": 3e-3, "max_steps": 40}
POOL = [{"text": " ".join(row["tokens"])} for row in tiny.tagged(120, 5)]


def drawn(task_class, rows, folder, **settings):
    pretrained, train = PretrainedModel(folder), Reader(task_class.label_kind).read(rows, labels=True)
    task, flags = task_class(pretrained.tokens(24)), {"few_shot": True, "encoding": "utf-8", "label_map": None}
    task.initialize(data := TrainingData(train, pretrained, flags | settings))
    task._has_new_head = False
    task.training.start_head(task.load_model(pretrained), store := data.windows(task), None)
    return task, [task.draw(window, (epoch, at)) for epoch in range(6) for at, window in enumerate(store)]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_swapped_name_keeps_its_type_and_every_word_its_tag(model, monkeypatch, family):
    monkeypatch.setattr(swapping, "CHANGED_INSIDE", 0)
    monkeypatch.setattr(swapping, "CHANGED_OUTSIDE", 0)
    rows = [row | {"doc_id": at // 4} for at, row in enumerate(tiny.tagged(12))]
    task, windows = drawn(Ner, rows, model(family), names={"per": ["Zed Quill"]}, vary_windows=True)
    known = {(x.type, " ".join(row["tokens"][x.start : x.end])) for row in rows for x in spans(row["ner_tags"])}
    found = set()
    for window in windows:
        edges, tags = [*window.positions, None], [task.labels[at] for at in window.targets]
        whole = (x for x in spans(tags) if tags[x.start][0] == "B" and x.end < len(tags))
        found |= {(x.type, task.tokens.text_of(window.ids[edges[x.start] : edges[x.end]].tolist())) for x in whole}
    assert ("PER", "Zed Quill") in found and len(found & known) > 4
    assert all(
        name.split()[0] in (*tiny.PEOPLE, "Zed") if kind == "PER" else name.split()[0] in tiny.PLACES
        for kind, name in found
    )


def test_nested_entities_are_swapped_with_those_inside_them(model):
    targets = outputs.word_targets([(0, 3, 0), (1, 2, 1), (4, 6, 0), (5, 7, 1), (7, 8, 1)], 8, 2, 2)
    assert outputs.outermost(targets, 2) == [(0, 3, 0), (7, 8, 1)] and outputs.outermost(targets[1:], 2) == [(6, 7, 1)]
    task, windows = drawn(Spans, tiny.nested(12), model())
    assert len({x.ids.tobytes() for x in windows}) > 24
    for window in windows:
        rows = window.targets.reshape(len(window.positions), -1)
        assert rows[-1, 0] == 0 and ((rows[:, 1:] - 1) // 2 // len(task.labels) <= rows[:, :1]).all()


@pytest.mark.slow
def test_few_sentences_get_the_few_shot_default_and_a_pilot_swaps_in_no_held_out_name(model, tmp_path, monkeypatch):
    sizes, learn = [], swapping.Swapping.learn
    monkeypatch.setattr(
        swapping.Swapping, "learn", lambda own, windows, table: sizes.append(len(windows)) or learn(own, windows, table)
    )
    monkeypatch.setattr(defaults, "MOST_EPOCHS", 3)
    run = tlkit.finetune("ner", model=model(), train=tiny.tagged(20), test=tiny.tagged(30, 1), out=tmp_path / "few")
    assert (
        sizes == [16, 20]
        and "--few-shot" in read_record(run.path).entries()["command"]
        and run.metrics["test"]["f1"] > 0.5
    )
    plain = tlkit.finetune("ner", model=model(), train=tiny.tagged(20), epochs=1, out=tmp_path / "plain")
    assert len(sizes) == 2 and "--no-few-shot" in read_record(plain.path).entries()["command"]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "rows"), [("ner", tiny.tagged), ("spans", tiny.tagged), ("spans", tiny.nested)])
def test_a_tagger_labels_text_for_itself_but_for_any_that_is_scored(model, tmp_path, task, rows):
    test = rows(20, 1)
    texts = [example.text for example in Reader(kinds.SPANS).read(test, labels=True)]
    flags = {"model": model(), "train": rows(12), "dev": "none", "test": test, **QUICK}
    run = tlkit.finetune(task, **flags, unlabelled=POOL + [{"text": text} for text in texts], out=tmp_path)
    lineage = lineage_of(PretrainedModel(str(tmp_path)))
    assert len(lineage.labelled) == 12 and 100 < len(lineage.unlabelled) <= len(POOL)
    assert lineage.unlabelled.unseen_rows(Reader(kinds.SPANS).read(test, labels=True)) is None
    assert (
        "model-labelled" in read_record(run.path).entries()["data"]["train"]["found"]
        and run.metrics["test"]["f1"] > 0.1
    )


@pytest.mark.slow
def test_a_list_and_text_alone_give_a_tagger_beside_plain_matching(model, tmp_path):
    names, test = {"PER": tiny.PEOPLE[:3], "LOC": tiny.PLACES[:3]}, tiny.tagged(40, 1)
    flags = {"model": model(), "names": names, "unlabelled": POOL, "test": test, **QUICK}
    run = tlkit.finetune("ner", **flags, out=tmp_path / "run")
    gold = [" ".join(row["tokens"][x.start : x.end]) for row in test for x in spans(row["ner_tags"])]
    listed = [name for own in names.values() for name in own]
    assert run.metrics["baselines"]["test"]["matching"]["recall"] == pytest.approx(np.isin(gold, listed).mean())
    assert run.metrics["test"]["f1"] > 0.3 and "matching baseline" in (run.path / "report.html").read_text()
    with parts.stopping(45):
        tlkit.finetune("ner", **flags, out=tmp_path / "stopped")
    assert torch.equal(parts.weights(tlkit.finetune("ner", **flags, out=tmp_path / "stopped")), parts.weights(run))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"names": {"PER": ["Ana"]}}, "needs text"),
        ({"names": {"PER": ["Nobody"]}, "unlabelled": POOL}, "No name of --names occurs"),
        ({"names": {"DRUG": ["aspirin"]}, "train": tiny.tagged(12)}, "have only"),
        ({"train": tiny.tagged(12), "unlabelled": tiny.tagged(12)}, "no sentence that the labelled data lacks"),
    ],
)
def test_what_can_teach_nothing_is_refused(model, tmp_path, flags, cause):
    with pytest.raises(TlkitError, match=cause):
        tlkit.finetune("ner", model=model(), **flags, out=tmp_path)


def test_a_word_that_is_like_the_listed_ones_is_not_taken_for_an_ordinary_word():
    random, sentences = np.random.default_rng(0), [[f"w{at}", f"name{at}", "and"] for at in range(200)]
    vectors = random.normal(size=(200, 3, 8)) + np.array([0, 4, 0])[:, None] * np.eye(8)[:3].sum(0)
    matches = [[self_tagging.Match(1, 2, ("X",))] * (at % 2) for at in range(200)]
    is_open = pool_tags.like_names(vectors.reshape(-1, 8), sentences, matches).reshape(200, 3)
    assert is_open[::2, 1].mean() > 0.75 and not is_open[:, [0, 2]].any()


def test_a_score_map_recovers_true_probabilities_and_keeps_the_order():
    random = np.random.default_rng(0)
    scores = expit(random.normal(3, 2, 20_000))
    fitted = ScoreMap.of(scores, random.random(len(scores)) < expit(0.5 * logit(scores) - 1))
    assert fitted == pytest.approx((0.5, -1), abs=0.05)
    assert ScoreMap.of(np.array([0.6, 0.99]), np.array([True, False])).slope > 0


@pytest.mark.slow
@pytest.mark.parametrize("task", ["ner", "spans"])
def test_entity_scores_say_how_often_they_are_right_and_min_score_goes_by_them(model, tmp_path, task):
    """Half of dev's entities are not marked, so half of what a perfect tagger finds is wrong."""
    dev = [
        row | {"ner_tags": ["O"] * len(row["tokens"])} if at % 2 else row for at, row in enumerate(tiny.tagged(100, 1))
    ]
    flags = {"train": tiny.tagged(160), "dev": dev, "learning_rate": 5e-3, "max_steps": 100, "patience": 0}
    run, texts = tlkit.finetune(task, model=model(), **flags, out=tmp_path), [row["text"] for row in POOL]
    scores = [x["score"] for found in tlkit.load(run).predict(texts) for x in found["entities"]]
    assert np.mean(scores) == pytest.approx(run.metrics["dev"]["precision"], abs=0.08)
    kept = tlkit.load(run, min_score=(least := float(np.median(scores)))).predict(texts)
    assert [x["score"] for found in kept for x in found["entities"]] == [x for x in scores if x >= least]
    if task == "spans":
        stored = [x["score"] for row in tiny.read_jsonl(tmp_path / "predictions/dev.jsonl") for x in row["entities"]]
        assert stored == pytest.approx(
            [x["score"] for row in tlkit.load(run).predict(dev) for x in row["entities"]], abs=1e-3
        )


def test_select_writes_a_taggers_suggestions_for_brat_which_train_again(tagger, model, tmp_path):
    rows = tlkit.select(model=tagger, data=POOL, rows=10, out=tmp_path / "round")
    assert [row["suggested"] for row in rows] == [
        [x | {"score": pytest.approx(x["score"], abs=1e-4)} for x in found["entities"]]
        for found in tlkit.load(tagger).predict([row["text"] for row in rows])
    ]
    run = tlkit.finetune("ner", model=model(), data=tmp_path / "round", max_steps=1, out=tmp_path / "run")
    assert [x["examples"] for x in read_record(run.path).entries()["data"].values()] == [8, 2]
    again = tlkit.select(model=tagger, data=POOL, rows=50, train=tmp_path / "round")
    assert not {row["row"] for row in rows} & {row["row"] for row in again}
    next((tmp_path / "round/train").glob("*.ann")).write_text("")
    with pytest.raises(TlkitError, match="has been edited"):
        tlkit.select(model=tagger, data=POOL, rows=10, out=tmp_path / "round", overwrite=True)


def test_select_suggests_listed_names_to_label_studio_whose_export_keeps_the_purpose(embedder, tmp_path):
    rows = tlkit.select(model=embedder, names={"LOC": tiny.PLACES}, data=POOL, rows=10, out=tmp_path / "tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text())
    (tmp_path / "export.json").write_text(
        json.dumps([{"data": x["data"], "annotations": x["predictions"]} for x in tasks])
    )
    examples = list(Reader(kinds.SPANS).read(tmp_path / "export.json", labels=True))
    assert [[x.text[start:end] for start, end, _ in x.label] for x in examples] == [
        [word for word in row["text"].split() if word in tiny.PLACES] for row in rows
    ]
    assert [x.is_dev for x in examples] == [row["purpose"] == "dev" for row in rows]


def test_a_round_for_brat_joins_earlier_sentences_and_keeps_its_dev(tagger, model, tmp_path, capsys):
    tlkit.select(model=tagger, data=POOL, rows=10, out=tmp_path / "round")
    tiny.write_conll(tmp_path / "first.txt", tiny.tagged(12, 7))
    train = [tmp_path / "first.txt", tmp_path / "round"]
    run = tlkit.finetune("ner", model=model(), train=train, max_steps=1, out=tmp_path / "run")
    assert [x["examples"] for x in read_record(run.path).entries()["data"].values()] == [20, 2]
    assert "annotation.conf" not in capsys.readouterr().err


@pytest.mark.slow
def test_spans_learn_from_a_list_and_text_alone(model, tmp_path):
    flags = {"names": {"PER": tiny.PEOPLE, "LOC": tiny.PLACES}, "unlabelled": POOL, "test": tiny.tagged(20, 1)}
    assert tlkit.finetune("spans", model=model(), **flags, **QUICK, out=tmp_path).metrics["test"]["f1"] > 0.1
