from itertools import product

import numpy as np

from tlkit.data.tagging.best_path import best_path
from tlkit.data.tagging.tags import iob2, spans

LABELS = ["I-LOC", "O", "B-PER", "I-PER", "B-LOC"]


def test_the_path_is_the_likeliest_of_all_legal_sequences():
    generator = np.random.default_rng(0)
    for length in [0, 1, 2, 3, 4] * 10:
        probabilities = generator.dirichlet(np.full(len(LABELS), 0.5), length)
        legal = [tags for tags in product(LABELS, repeat=length) if list(tags) == iob2(spans(tags), length)]
        expected = max(
            legal, key=lambda tags: np.prod([probabilities[at, LABELS.index(x)] for at, x in enumerate(tags)])
        )
        assert tuple(LABELS[index] for index in best_path(probabilities, LABELS)) == expected


def test_a_certain_but_illegal_tag_still_gives_a_legal_path():
    assert LABELS[best_path(np.eye(5, dtype=np.float32)[[3]], LABELS)[0]] in ("O", "B-PER", "B-LOC")
