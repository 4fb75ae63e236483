from collections import Counter

import pytest

from tlkit import TlkitError
from tlkit.data.examples import Example, Split
from tlkit.data.splits.holdout import hold_out


def held_out(examples):
    train, dev = map(list, hold_out(Split("train", lambda: examples), lambda example: [example.label]))
    assert Counter(train + dev) == Counter(examples)
    return train, dev


def test_each_class_gives_a_tenth_and_the_same_one_each_time():
    sizes = {"a": 700, "b": 280, "c": 20, "d": 1}
    examples = [Example(f"{label} {at}", label=label) for label, size in sizes.items() for at in range(size)]
    _, dev = held_out(examples)
    assert Counter(example.label for example in dev) == {"a": 70, "b": 28, "c": 2}
    assert held_out(examples)[1] == dev


def test_duplicates_stay_together_whatever_their_case_and_spacing():
    train, dev = held_out([Example(text) for at in range(100) for text in (f"row {at}", f"ROW  {at} ")])
    assert len(dev) == 20
    assert not {x.text.split()[1] for x in train} & {x.text.split()[1] for x in dev}


def test_documents_stay_together_even_where_all_share_a_line():
    texts = ("{} opens", "{} goes on", "all rights in this text are kept by its writer")
    train, dev = held_out([Example(text.format(at), document=at) for at in range(50) for text in texts])
    assert len(dev) == 15
    assert not {x.document for x in train} & {x.document for x in dev}


@pytest.mark.parametrize("examples", [[Example("a")] * 20, [Example("a", label="x"), Example("b", label="y")]])
def test_too_little_data_asks_for_a_dev_set(examples):
    with pytest.raises(TlkitError, match="Give --dev"):
        held_out(examples)
