from itertools import pairwise

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from tlkit.data.text.windows import overlapping_cuts


@given(st.lists(st.integers(1, 6) | st.integers(1, 80), min_size=1, max_size=60), st.integers(1, 40))
@example([1] * 40, 14)
@example([1, 300, 1], 14)
def test_each_token_belongs_to_one_window_that_sees_it(pieces, capacity):
    cuts = overlapping_cuts(sum(pieces), capacity, np.cumsum([0, *pieces[:-1]]))
    assert [at for cut in cuts for at in range(cut.own_start, cut.own_end)] == list(range(sum(pieces)))
    for cut in cuts:
        assert cut.start <= cut.own_start <= cut.own_end <= cut.end <= cut.start + capacity


def test_words_at_an_edge_have_context_on_both_sides():
    for left, right in pairwise(overlapping_cuts(1000, 64, np.arange(1000))):
        assert left.end - left.own_end == right.own_start - right.start == 8
