from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tlkit.data.text.tokens import Pieces, Tokens
from tlkit.data.text.varied_windows import varied, word_windows
from tlkit.data.text.windows import separated

TOKENS = Tokens(tiny.tokenizer("bert"), 12)


def drawn(sentences, epoch):
    """Each token's id is 100 and its place, and each word's target is the id of its first token."""
    bounds = np.cumsum([0, *(size for own in sentences for size in own)])
    starts = list(accumulate(map(len, sentences[:-1]), initial=0))
    windows = word_windows(Pieces(100 + np.arange(bounds[-1]), bounds), TOKENS, 100 + bounds[:-1], starts, 22)
    return separated([varied(window, TOKENS, (epoch, at)) for at, window in enumerate(windows)]), 100 + bounds[:-1]


@given(st.lists(st.lists(st.integers(1, 14), min_size=1, max_size=9), min_size=1, max_size=6), st.integers(0, 99))
def test_every_word_is_read_once_at_its_first_piece_in_unbroken_text(sentences, epoch):
    windows, firsts = drawn(sentences, epoch)
    assert np.concatenate([x.ids[x.positions] for x in windows]).tolist() == firsts.tolist()
    for window in windows:
        assert window.ids[window.positions].tolist() == window.targets.tolist()
        assert (np.diff(window.ids[1:-1]) == 1).all() and len(window.ids) <= 24
        assert window.ids[[0, -1]].tolist() == TOKENS.frame(window.ids[:0]).tolist()


@pytest.mark.parametrize("length", [5, 12, 24])
def test_single_sentences_usual_windows_and_double_ones_all_occur(length):
    assert length in {len(x.ids) for epoch in range(9) for x in drawn([[1, 1, 1]] * 20, epoch)[0]}
