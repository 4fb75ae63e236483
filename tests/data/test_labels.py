"""Labels in each spelling, and the one check of them."""

import unicodedata
from pathlib import Path

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError

INPUTS = Path(__file__).parents[1] / "inputs"
COUNTS = {"late": 4, "damage": 2, "billing": 2}


def checked(*labels, task="classify", **flags):
    return tlkit.check(task, train=[{"text": f"text {at}", "label": x} for at, x in enumerate(labels)], **flags)


def counts(found):
    assert not found["errors"]
    return found["splits"]["train"]["labels"]


def errors(found):
    return [error["kind"] for error in found["errors"]]


def test_ones_and_zeros_are_a_label_for_each_position():
    assert counts(tlkit.check("classify", train=INPUTS / "multi_hot.jsonl")) == {"0": 4, "1": 2, "2": 2}
    names = ["0=late", "1=damage", "2=billing"]
    assert counts(tlkit.check("classify", train=INPUTS / "multi_hot.jsonl", label_map=names)) == COUNTS


@pytest.mark.parametrize(
    "spelled",
    [
        lambda x: [float(mark) for mark in x],
        lambda x: [bool(mark) for mark in x],
        lambda x: str([bool(mark) for mark in x]),
        lambda x: f"[{' '.join(f'{mark}.' for mark in x)}]",
        lambda x: ",".join(map(str, x)),
        lambda x: dict(zip("012", x, strict=True)),
    ],
)
def test_each_spelling_of_positions(spelled):
    assert counts(checked(*map(spelled, [[1, 1, 0], [0, 1, 1], [0, 0, 0]]), multi_label=True)) == {
        "0": 1,
        "1": 2,
        "2": 1,
    }


def test_lists_of_class_numbers_stay_what_they_are():
    assert counts(checked([0, 1], [1], [0])) == {"0": 2, "1": 2}
    assert counts(checked([0, 1], [1, 2])) == {"0": 1, "1": 2, "2": 1}


@pytest.mark.parametrize(
    ("labels", "cause"), [([[0.9, 0.1], [0.2, 0.8]], "fractions"), ([["a", "a", "b"]] * 2, "votes")]
)
def test_scores_and_votes_are_no_lists_of_classes(labels, cause):
    with pytest.raises(TlkitError, match=cause):
        checked(*labels)


@pytest.mark.parametrize("flags", [{}, {"multi_label": True}])
def test_a_list_without_quotes_is_a_list(flags):
    assert counts(tlkit.check("classify", train=INPUTS / "list_spelling.csv", **flags)) == COUNTS
    for cells in (["{a,b}", "{b}"], ["('a', 'b')", "('b',)"], ['c("a", "b")', 'c("b")'], ["{'a', 'b'}", "{'b'}"]):
        assert counts(checked(*cells, **flags)) == {"a": 1, "b": 2}


def test_another_separator_stops_training_and_is_named():
    (error,) = tlkit.check("classify", train=INPUTS / "joined_labels.csv", multi_label=True)["errors"]
    assert '--label-separator "#"' in error["message"]
    assert (
        counts(tlkit.check("classify", train=INPUTS / "joined_labels.csv", multi_label=True, label_separator="#"))
        == COUNTS
    )
    assert errors(checked("a|b", "b|c", "a|c", multi_label=True)) == ["joined_labels"]


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        ([["a", "b"], ["b", "a"]], "same_labels"),
        (["Shipping (late, lost)", "Billing"], "cut_label"),
        (['"late, damage"', "late"], "cut_label"),
        (["caf\u00e9", "cafe\u0301"], "look_alike_labels"),
        (["PER", "\uff30\uff25\uff32"], "look_alike_labels"),
        (["good", "good\u200b"], "look_alike_labels"),
        (["entailment", "neutral", "-"], "hidden_label"),
        (["a", "b", "?"], "hidden_label"),
    ],
)
def test_what_cannot_be_meant_stops_training(labels, kind):
    assert errors(checked(*labels, multi_label=kind == "cut_label")) == [kind]


def test_names_that_only_look_odd_are_classes():
    for labels in (["(0, 5]", "(5, 9]"], [":)", ":("], ["+", "-"], ["kids' toys", "kids'", '5"'], ["a) yes", "b) no"]):
        assert list(counts(checked(*labels))) == labels


def test_two_unicode_forms_of_a_name_can_be_joined_and_are_matched():
    forms = [unicodedata.normalize(form, "caf\u00e9") for form in ("NFC", "NFD")]
    assert counts(checked(*forms, "tea", label_map={forms[0]: forms[0]})) == {forms[0]: 2, "tea": 1}
    assert not errors(checked(forms[0], "tea", dev=[{"text": "a", "label": forms[1]}]))
    rows = [{"tokens": ["a"], "ner_tags": [f"B-{kind}"]} for kind in ("PER", "\uff30\uff25\uff32")]
    assert errors(tlkit.check("ner", train=rows)) == ["look_alike_labels"]


@pytest.mark.slow
def test_one_example_of_each_of_twenty_classes_trains(model, tmp_path):
    rows = [{"text": f"the {word}", "label": f"topic {word}"} for word in tiny.WORDS[:20]]
    assert len(tlkit.load(tlkit.finetune("classify", model=model(), train=rows, out=tmp_path)).labels) == 20


@pytest.mark.parametrize("odd", ["#N/A", "#REF!", "\\N", "NaN"])
def test_a_marker_of_a_missing_value_is_no_class(odd):
    assert errors(checked("a", "b", odd)) == ["hidden_label"]


def test_odd_cells_among_ones_and_zeros():
    assert counts(checked([1, 0, 1], [], [0, 1, 0])) == counts(checked("[1. 0. 1.]", "[0. 1. 0.]"))
    assert errors(checked(True, False, 1)) == ["look_alike_labels"]
    with pytest.raises(TlkitError, match=r'but for "\[0, 1, -1\]"'):
        checked([1, 0, 0], [0, 1, -1], [0, -1, 1])
    assert "unlabelled" in [finding["kind"] for finding in checked("a", "b", float("nan"))["warnings"]]


def test_a_label_is_renamed_as_a_message_spells_it():
    assert counts(checked("pos", "pos\u200b", "neg", label_map=["pos\\u200b=pos"])) == {"pos": 2, "neg": 1}


def test_a_sign_can_be_named_as_the_outside_tag(tmp_path):
    (path := tmp_path / "a.conll").write_text("Ana B-PER\nleft _\n\nwe _\nsaw _\nOslo B-LOC\n")
    assert counts(tlkit.check("ner", train=path, label_map=["_=O"])) == {"PER": 1, "LOC": 1}
