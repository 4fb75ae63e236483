import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from tlkit import TlkitError
from tlkit.data.sources import Reader
from tlkit.data.tags import spans


def read(path):
    return list(Reader("tags").read(path, labels=True))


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
    ("text", "message"), [("a O\nb\n", "line 2: .* has 1 columns"), ("a O\nb NNP\n", 'line 2: "NNP" is not an entity')]
)
def test_a_bad_line_is_named(parse, text, message):
    with pytest.raises(TlkitError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("name", "sentences", "entities"), [("conll2003/valid.txt", 3250, 5942), ("wnut17/wnut17train.conll", 3394, 1975)]
)
def test_public_files_have_their_published_counts(shared, name, sentences, entities):
    examples = read(shared / name)
    assert (len(examples), sum(len(spans(example.label)) for example in examples)) == (sentences, entities)


def test_the_original_iob1_file_reads_as_the_iob2_one(shared):
    old, new = (read(shared / name) for name in ("conll2003-iob1/eng.testa", "conll2003/valid.txt"))
    assert [(x.words, x.label, x.document) for x in old] == [(x.words, x.label, x.document) for x in new]
