import datasets
import pytest

from tests.parts import KINDS
from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

TEXT = "Ana Lee met Omar."
SPANS = [(0, 7, "PER"), (12, 16, "PER")]
TAGS = ["B-PER", "I-PER", "O", "B-PER", "O"]


def studio(*annotations, text=TEXT):
    results = [{"result": [{"value": value} for value in values]} for values in annotations]
    return {"id": 1, "data": {"post": text}, "annotations": results}


def valued(spans, text=TEXT):
    return [{"start": start, "end": end, "text": text[start:end], "labels": [label]} for start, end, label in spans]


def prodigy(answer="accept", **keys):
    return {"text": TEXT, "_input_hash": 1, "tokens": [{"text": "Ana", "start": 0, "end": 3}], "answer": answer, **keys}


LAYOUTS = {
    "doccano": lambda spans: {"id": 1, "text": TEXT, "label": list(map(list, spans)), "Comments": []},
    "through pandas": lambda spans: {"text": TEXT, "label": [[float(a), str(b), kind] for a, b, kind in spans]},
    "older doccano": lambda spans: {"id": 1, "data": TEXT, "label": list(map(list, spans))},
    "doccano with relations": lambda spans: {
        "text": TEXT,
        "entities": [dict(zip(("start_offset", "end_offset", "label"), span, strict=True)) for span in spans],
    },
    "label studio": lambda spans: studio(valued(spans)),
    "label studio, short": lambda spans: {"text": TEXT, "annotation_id": 1} | ({"x": valued(spans)} if spans else {}),
    "prodigy": lambda spans: prodigy(
        **({"spans": [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]} if spans else {})
    ),
}


def read(rows, shape="tags"):
    return Reader(KINDS[shape]).read(rows, labels=True)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_each_tools_spans_give_the_same_tags(layout):
    rows = [layout([]), layout(SPANS[::-1])]
    assert [(x.words, x.label) for x in read(rows)] == [
        (["Ana", "Lee", "met", "Omar", "."], x) for x in (["O"] * 5, TAGS)
    ]
    assert [(x.text, x.words) for x in Reader(kinds.ENTITIES).read(rows, labels=False)] == [(TEXT, None)] * 2


def test_tags_may_be_class_labels():
    features = datasets.Features(
        tokens=datasets.List(datasets.Value("string")), ner_tags=datasets.List(datasets.ClassLabel(names=["O", "B-X"]))
    )
    data = datasets.Dataset.from_list([{"tokens": ["a", "b"], "ner_tags": [1, 0]}], features)
    assert [x.label for x in read(data)] == [["B-X", "O"]]
    with pytest.raises(TlkitError, match="number that the data has no name for"):
        list(read(data.to_list()))


def test_each_tools_classes():
    exports = [
        [{"text": TEXT, "label": ["good"]}],
        [studio([{"choices": ["good"]}])],
        [prodigy(accept=["good"])],
        [prodigy(label="good")],
    ]
    assert [(x.text, x.label) for rows in exports for x in read(rows, "class")] == [(TEXT, "good")] * 4
    assert [x.label for x in read([prodigy(label="spam"), prodigy("reject", label="spam")], "class")] == [
        "spam",
        "not spam",
    ]


@pytest.mark.parametrize("rows", [[studio([]), studio()], [prodigy(), prodigy("ignore")]])
def test_rows_that_nobody_labelled_are_left_out_and_reported(rows):
    split = read(rows)
    assert (len(list(split)), split.left_out[0].places) == (1, ["the data row 2"])


def test_annotations_that_differ_are_reported_unless_one_is_the_truth():
    task = studio(valued(SPANS), [])
    assert [(x.label, x.remarks[0].kind) for x in read([task])] == [(["O"] * 5, "disagreement")]
    task["annotations"][0]["ground_truth"] = True
    assert [(x.label, x.remarks) for x in read([task])] == [(TAGS, ())]


@pytest.mark.parametrize(
    ("span", "words", "tags", "reported"),
    [
        ([0, 4], ["Oslo", "-based", "Ana"], ["B-X", "O", "O"], False),
        ([11, 13], ["Oslo-based", "Ana"], ["O", "B-X"], True),
        ([10, 14], ["Oslo-based", "Ana"], ["O", "B-X"], False),
    ],
)
def test_a_span_that_cuts_a_word_is_reported(span, words, tags, reported):
    (example,) = read([{"text": "Oslo-based Ana", "label": [[*span, "X"]]}])
    assert (example.words, example.label, bool(example.remarks)) == (words, tags, reported)


def test_offsets_that_count_an_emoji_as_two():
    (example,) = read([studio([{"start": 3, "end": 6, "text": "Ana", "labels": ["PER"]}], text="\U0001f600 Ana left")])
    assert (example.label, example.remarks) == (["O", "B-PER", "O"], ())


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([[0, 7, "PER"], [4, 7, "X"]], "share a word"),
        ([[12, 99, "PER"]], "holds no word"),
        ([[0, "PER"]], "expected a span"),
        ([{"start": 0, "end": 3, "text": "Omar", "label": "PER"}], 'the span says "Omar"'),
    ],
)
def test_bad_spans_are_refused(spans, message):
    with pytest.raises(TlkitError, match=f"row 1: .*{message}"):
        list(read([{"text": TEXT, "label": spans}]))
