from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import KINDS
from tlkit.data.examples import Example
from tlkit.data.reader import Reader
from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.word_style import learn_splitter
from tlkit.data.text.words import Splitter

STYLES = st.builds(Splitter, abbreviations=st.sampled_from([(), ("a.", "b.c.")]))
TEXT = "O'Neil's well-known U.S. firm didn't pay @bo $3.5, Gen. Li said."


@given(st.text() | st.text("an't-.@# \nA1"), STYLES)
def test_splitting_raw_text_loses_no_visible_character(text, splitter):
    places = splitter.word_spans(text)
    assert "".join("".join(text[start:end] for start, end in places).split()) == "".join(text.split())
    assert splitter.words(Example(text)) == [text[start:end] for start, end in places]


@pytest.mark.parametrize(
    "corpus",
    [
        "O'Neil 's well-known U.S. firm did n't pay @ bo $ 3.5 , Gen. Li said .",
        "O'Neil 's well - known U.S. firm did n't pay @bo $ 3.5 , Gen. Li said .",
        "O'Neil's well-known U.S. firm didn't pay @bo $ 3.5 , Gen . Li said .",
        "O ' Neil ' s well-known U.S. firm didn ' t pay @ bo $ 3.5 , Gen. Li said .",
    ],
)
def test_raw_text_is_split_as_the_training_data_was(corpus):
    splitter = learn_splitter([Example(corpus, words=corpus.split())] * 3)
    assert splitter.words(Example(TEXT)) == corpus.split()


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("conll2003/valid.txt", "tags", ("keep", "split", "split", True)),
        ("ud-english-ewt/en_ewt-ud-dev.conllu", "word_labels", ("split", "split", "split", True)),
        ("wnut17/wnut17train.conll", "tags", ("keep", "split", "keep", False)),
    ],
)
def test_the_ways_of_public_corpora(shared, name, shape, expected):
    found = learn_splitter(Reader(KINDS[shape]).read(shared / name, labels=True))
    assert (found.hyphens, found.clitics, found.negation, found.sentences) == expected


@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. J. Smith paid 3.5 at example.com in the U.S. today. ", '"Why?" he asked!! ', 'He said "go." ', "Then no"],
        ["A headline\n", "We met Omar on a day in New\nYork, where he lived for years\n\n", "then left"],
        ["\u4f60\u597d\u3002", "\u518d\u89c1"],
    ],
)
def test_sentences(sentences):
    text = "".join(sentences)
    places = Splitter().word_spans(text)
    edges = [places[at][0] for at in sentence_starts(text, places)]
    assert [text[start:end] for start, end in pairwise([*edges, len(text)])] == sentences


def test_each_flag_of_a_long_run_is_a_word():
    flags = ["\U0001f1f3\U0001f1f4", "\U0001f1f5\U0001f1ea"] * 20_000
    assert Splitter().words(Example("".join(flags))) == flags
