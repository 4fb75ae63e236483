"""Spans that a file marks as another layer, of another text, or as rejected, are not taken for gold."""

import pytest

from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.tasks import Reader, kinds

TEXT = "Mira Stone flew to Oslo"
PERSON, PLACE = {"start": 0, "end": 10, "label": "PER"}, {"start": 19, "end": 23, "label": "LOC"}


def read(rows, **columns):
    return list(Reader(kinds.SPANS, columns=Columns(**columns)).read(rows, labels=True))


def test_the_user_chooses_among_spacys_groups():
    rows = [{"text": TEXT, "spans": {"sc": [PERSON], "pred": [PLACE]}}]
    with pytest.raises(TlkitError, match='groups "sc", "pred" could each be'):
        read(rows)
    assert read(rows, label="sc")[0].label == [[0, 10, "PER"]] and len(read(rows, label="sc,pred")[0].label) == 2


def test_a_control_of_label_studio_is_chosen_and_read_on_its_own_text():
    value = {"start": 0, "end": 4, "labels": ["X"]}
    results = [{"from_name": f"on_{x}", "to_name": x, "value": value} for x in ("title", "text")]
    rows = [{"data": {"title": "Lima news", "text": TEXT}, "annotations": [{"result": results}]}]
    with pytest.raises(TlkitError, match='"on_title", "on_text" could each be'):
        read(rows)
    assert [read(rows, label=x)[0].text for x in ("on_title", "on_text")] == ["Lima news", TEXT]


def test_a_rejected_span_of_prodigy_is_counted():
    (example,) = read([{"text": TEXT, "answer": "accept", "spans": [PERSON, PLACE | {"answer": "reject"}]}])
    assert example.label == [[0, 10, "PER"]] and "rejected" in example.remarks[0].message


def test_spans_of_words_are_not_read_as_characters():
    rows = [{"text": TEXT, "tokens": TEXT.split(), "entities": [[0, 2, "PER"]]}] * 6
    with pytest.raises(TlkitError, match="If they count words"):
        read(rows)
    assert read(rows, text="tokens", span_end="exclusive")[0].label == [[0, 10, "PER"]]


def test_stacked_tags_are_no_type():
    with pytest.raises(TlkitError, match="is several tags"):
        read([{"tokens": ["Mira", "Stone"], "ner_tags": ["B-PER|B-NAME", "I-PER"]}])
