import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from tests.parts import KINDS
from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tagging.tags import spans


def read(path):
    return list(Reader(kinds.ENTITIES).read(path, labels=True))


@pytest.fixture
def parse(tmp_path):
    def parsed(text):
        (tmp_path / "a.txt").write_bytes(text.encode())
        return read(tmp_path / "a.txt")

    return parsed


@pytest.mark.parametrize("tags", ["I-X I-X B-X", "B-X I-X B-X", "B-X E-X S-X", "B-X L-X U-X"])
def test_all_schemes_give_the_same_spans(parse, tags):
    assert parse("".join(f"w {tag}\n" for tag in tags.split()))[0].label == ["B-X", "I-X", "B-X"]


@given(st.lists(st.sampled_from(["O", "B-A", "I-A", "E-A", "S-A", "B-B", "I-B"]), max_size=12))
def test_spans_are_seqevals_even_for_illegal_tags(tags):
    assert [(kind, start, end - 1) for kind, start, end in spans(tags)] == get_entities(tags)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_hashes_lone_tabs_and_document_marks(parse, end):
    lines = ["\ufeff-DOCSTART-\tO", "#\tO", "#Nairobi\tB-LOC", "\t", "a\u00a0b\tO", "-DOCSTART-\tO", "", "", "z\tO"]
    found = [(example.document, example.words) for example in parse(end.join(lines))]
    assert found == [(1, ["#", "#Nairobi"]), (1, ["a\u00a0b"]), (2, ["z"])]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a O\nb\n", "line 2: .* has 1 columns"), ("a B-X\nb NNP\n", 'line 2: "NNP" is not an entity')],
)
def test_a_bad_line_is_named(parse, text, message):
    with pytest.raises(TlkitError, match=message):
        parse(text)


CONLLU = """# newdoc id = a
# text = Ana's
1-2\tAna's\t_\t_\t_\t_\t_\t_\t_\t_
1\tAna\tAna\tPROPN\tNNP\t_\t0\troot\t_\tSpaceAfter=No|NE=B-PER
2\t's\t's\tPART\tPOS\t_\t1\tcase\t_\t_
2.1\tis\tbe\tAUX\tVBZ\t_\t_\t_\t_\t_

# newdoc id = b
1\t#\t#\tSYM\tNN\t_\t0\troot\t_\t_
"""


@pytest.mark.parametrize("name", ["a.conllu", "a.txt"])
@pytest.mark.parametrize(
    ("shape", "column", "labels"),
    [("word_labels", None, ["PROPN", "PART"]), ("word_labels", "XPOS", ["NNP", "POS"]), ("tags", None, ["B-PER", "O"])],
)
def test_conllu(tmp_path, name, shape, column, labels):
    (tmp_path / name).write_text(CONLLU)
    first, second = Reader(KINDS[shape], columns=Columns(label=column)).read(tmp_path / name, labels=True)
    assert (first.words, first.label, first.document, second.words, second.document) == (
        ["Ana", "'s"],
        labels,
        1,
        ["#"],
        2,
    )


def test_words_with_parts_of_speech_are_sentences_and_short_notes_stay_lines(tmp_path):
    (tmp_path / "tagged.txt").write_text("The DET\nriver NOUN\nrose VERB\n. PUNCT\n\n" * 6)
    (tmp_path / "notes.txt").write_text("".join(f"ticket {x}\nsent OK\n\n" for x in ("AB", "CD", "EF", "GH")))
    tagged, notes = (
        list(Reader(kinds.UNLABELLED).read(tmp_path / x, labels=False)) for x in ("tagged.txt", "notes.txt")
    )
    assert [example.words for example in tagged] == [["The", "river", "rose", "."]] * 6
    assert notes[0].text == "ticket AB"
