import pytest

from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

FILES = {
    "lists.jsonl": '{"context": "x", "choices": ["no", "yes"], "label": 0}\n'
    '{"context": "y", "choices": ["u", "v", "w"], "label": 2}',
    "named.jsonl": '{"question": "x", "choices": {"text": ["no", "yes"], "label": ["1", "2"]}, "answerKey": "1"}\n'
    '{"question": "y", "choices": {"text": ["u", "v", "w"], "label": ["A", "B", "C"]}, "answerKey": "C"}',
    "from0.csv": "sent1,ending0,ending1,ending2,label\nx,no,yes,,0\ny,u,v,w,2",
    "from1.csv": "text,option3,option1,option2,answer\nx,,no,yes,1\ny,w,u,v,3",
    "letters.tsv": "Question\tA\tB\tC\tAnswer\nx\tno\tyes\t\ta\ny\tu\tv\tw\t(C)",
    "texts.csv": "question,options,answer\nx,\"['no', 'yes']\",No\ny,\"['u', 'v', 'w']\",w",
}


def read(source, labels=True, **columns):
    return list(Reader(kinds.CHOICE, columns=Columns(**columns)).read(source, labels=labels))


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_examples(tmp_path, name):
    (tmp_path / name).write_text(FILES[name])
    found = [(x.text, x.pair, x.choices, x.label) for x in read(tmp_path / name)]
    assert found == [("x", None, ["no", "yes"], 0), ("y", None, ["u", "v", "w"], 2)]


def test_a_label_that_could_be_counted_from_0_or_1_is_not_guessed():
    rows = [{"text": "x", "choices": ["a", "b", "c"], "label": label} for label in (1, 2)]
    with pytest.raises(TlkitError, match="--answer-as from0 or --answer-as from1"):
        read(rows)
    assert [x.label for x in read(rows, answer_as="from1")] == [0, 1]


def test_the_hubs_hidden_labels_are_no_labels():
    assert read([{"text": "x", "choices": ["a", "b"], "label": -1}], labels=None)[0].label is None


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"choices": ["a", "b"], "label": 7}, 'row 2: the label "7" names none of the 2 choices'),
        ({"choices": ["a", "", "c"], "label": 0}, "row 2: choice 2 is blank"),
        ({"choices": ["a"], "label": 0}, "row 2 has 1 choices"),
        ({"choices": ["a"] * 1001, "label": 0}, "between 2 and 1,000"),
        ({"choices": "a, b", "label": 0}, "expected a list of choices"),
    ],
)
def test_a_fault_is_named(row, message):
    with pytest.raises(TlkitError, match=message):
        read([{"text": "x", "choices": ["u", "v"], "label": 0}, {"text": "y", **row}])


def test_swags_own_file(shared):
    first, *others = read(shared / "swag/val.slice.csv")
    assert (first.pair, first.choices[first.label], len(others)) == ("She", "walks slowly towards someone.", 90)
