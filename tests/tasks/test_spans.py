import itertools
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit

import tlkit
from tests import tiny
from tlkit.tasks.spans import outputs as head
from tlkit.tasks.spans.overlap import best_spans

TYPES, WORDS = 2, 7
ENTITIES = st.sets(
    st.tuples(st.integers(0, 6), st.integers(1, 7), st.integers(0, 1)).filter(lambda x: x[0] < x[1]), max_size=5
)


def logit(outputs, first, after, kind):
    """One span's, with a rotation matrix for each pair of numbers."""
    query, key = outputs[first, 3 * TYPES :][: head.PAIR_WIDTH], outputs[after - 1, -head.PAIR_WIDTH :]
    product, half = 0, head.PAIR_WIDTH // 2
    for at, angle in enumerate(head.ANGLES * (after - 1 - first)):
        product += (
            query[at::half]
            @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            @ key[at::half]
        )
    links = log_expit(outputs[first : after - 1, 2 * TYPES + kind]).sum()
    return outputs[first, kind] + outputs[after - 1, TYPES + kind] + links + product / np.sqrt(head.PAIR_WIDTH)


def all_spans(longest):
    return [
        (*x, kind) for x in itertools.combinations(range(WORDS + 1), 2) if x[1] - x[0] <= longest for kind in (0, 1)
    ]


OUTPUTS = np.random.default_rng(0).normal(size=(WORDS, 3 * TYPES + 2 * head.PAIR_WIDTH))


def test_every_span_is_scored_as_one_by_one():
    expected = {span: expit(logit(OUTPUTS, *span)) for span in all_spans(4)}
    assert {span: score for score, span in head.scored_spans(OUTPUTS, TYPES, 4, 0)} == pytest.approx(expected)


@given(ENTITIES)
def test_the_loss_is_that_of_every_span_and_word_and_stays_within_a_text(entities):
    expected = -sum(log_expit(logit(OUTPUTS, *x) * (1 if x in entities else -1)) for x in all_spans(4))
    marks = np.zeros((WORDS, 3, TYPES))
    for first, after, kind in entities:
        marks[first, 0, kind] = marks[after - 1, 1, kind] = marks[first : after - 1, 2, kind] = 1
    expected -= log_expit(OUTPUTS[:, : 3 * TYPES] * (2 * marks.reshape(WORDS, -1) - 1)).sum()
    targets = torch.from_numpy(head.word_targets(entities, WORDS, TYPES, 5)).repeat(2, 1).ravel()
    found = head.span_loss(torch.from_numpy(OUTPUTS).repeat(2, 1), targets, TYPES, 4)
    assert found.sum().item() == pytest.approx(2 * expected, rel=1e-4)


@given(ENTITIES, st.sampled_from(["none", "nested", "any"]))
def test_chosen_spans_overlap_only_as_allowed(entities, overlap):
    def clash(a, b):
        own, other = set(range(*a[:2])), set(range(*b[:2]))
        return own & other and {"none": True, "nested": not (own < other or other < own), "any": False}[overlap]

    expected = []
    for span in sorted(entities, reverse=True):
        expected += [span] * (not any(clash(span, kept) for kept in expected))
    assert list(best_spans([(0.5, span) for span in entities], WORDS, overlap)) == expected


@pytest.fixture(scope="module")
def run(model, tmp_path_factory):
    data = {"train": tiny.nested(200, longest=12), "dev": tiny.nested(30, seed=1)}
    out = tmp_path_factory.mktemp("spans")
    return tlkit.finetune(
        "spans", model=model(), **data, out=out, max_length=24, learning_rate=5e-3, epochs=12, patience=0
    )


def test_nested_entities_are_learned_and_found_across_windows(run):
    assert run.metrics["dev"]["f1"] > 0.97 and json.loads((run.path / "tlkit.json").read_text())["overlap"] == "nested"
    long = tiny.nested(1, seed=2, longest=400)
    assert len(long[0]["text"]) > 1000 and tlkit.evaluate(model=run, data=long)["f1"] > 0.95
    (found,) = tlkit.load(run).predict(["we saw  the bank in Oslo today"])
    assert [(x["text"], x["label"], x["start"]) for x in found["entities"]] == [
        ("the bank in Oslo", "ORG", 8),
        ("Oslo", "LOC", 20),
    ]
    assert "Kinds of error" in (run.path / "report.html").read_text()


def test_types_can_be_renamed_dropped_and_held_to_a_score(run):
    text = ["we saw the bank in Oslo today"]
    assert [x["label"] for x in tlkit.load(run, label_map=["ORG=O", "LOC=place"]).predict(text)[0]["entities"]] == [
        "place"
    ]
    assert tlkit.load(run, min_score=1).predict(text)[0]["entities"] == []
    assert tlkit.load(run).predict([""]) == [{"text": "", "entities": []}]


def test_a_new_type_keeps_the_head_for_the_others(run, tmp_path):
    rows = [*tiny.nested(8), {"text": "today", "spans": [[0, 5, "DAY"]]}]
    flags = {"train": rows, "dev": tiny.nested(30, seed=1), "max_steps": 1, "learning_rate": 1e-9, "max_length": 24}
    assert tlkit.finetune("spans", model=run, **flags, out=tmp_path).metrics["dev"]["recall"] > 0.95


def test_ner_names_spans_and_is_compared_with_it(run, tagger, tmp_path):
    with pytest.raises(tlkit.TlkitError, match="finetune spans"):
        tlkit.check("ner", train=tiny.nested(20))
    rows = tiny.tagged(20, seed=1)
    scores = [tlkit.evaluate(model=x, data=rows, out=tmp_path / str(at)) for at, x in enumerate((run, tagger))]
    for by in ("f1", "partial_f1"):
        found = tlkit.compare(tmp_path / "0", tmp_path / "1", by=by)
        assert [x["mean"] for x in found["systems"]] == pytest.approx([x[by] for x in scores])


@pytest.mark.slow
def test_adapt_takes_spans(model, tmp_path):
    flags = {
        "train": tiny.nested(20),
        "dev": tiny.nested(6, seed=1),
        "max_steps": 1,
        "tapt": ["max_steps=1"],
        "seeds": 1,
    }
    assert len(tlkit.adapt("spans", model=model(), **flags, out=tmp_path).metrics["comparison"]["systems"]) == 2


def test_the_candidates_of_a_very_long_entity_grow_with_the_text():
    outputs = np.zeros((3000, 3 + 2 * head.PAIR_WIDTH), np.float32)
    outputs[:, :3] = 20  # Every word starts, ends and continues an entity.
    assert 3000 <= sum(1 for _ in head.scored_spans(outputs, 1, 6000, 0.4)) <= 3000 * head.ENDS_OF_A_START
