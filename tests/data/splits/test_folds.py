from collections import Counter

import pytest

from tlkit import TlkitError
from tlkit.data.examples import Example, Split
from tlkit.data.splits.folds import cut_fold


def folds(examples, count):
    split = Split("train", lambda: examples)
    cuts = (cut_fold(split, lambda x: [x.label], count, fold, needs_each=True) for fold in range(1, count + 1))
    return [(list(train), list(dev)) for train, dev in cuts]


def test_each_example_is_scored_once_and_each_fold_has_its_share_of_each_class():
    examples = [Example(f"text {at}", label="rare" if at < 10 else "usual") for at in range(100)]
    found = folds(examples, 5)
    assert Counter(x.text for _, dev in found for x in dev) == Counter(x.text for x in examples)
    for train, dev in found:
        assert Counter(x.label for x in dev) == {"rare": 2, "usual": 18} and len(train) == 80


def test_documents_and_duplicates_stay_on_one_side():
    documents = [Example(f"sentence {at}", label="x", document=at // 4) for at in range(40)]
    copies = [Example(f"Text {at % 10}" if at < 10 else f"text  {at % 10}", label="x") for at in range(20)]
    for examples, key in ((documents, lambda x: x.document), (copies, lambda x: x.text[-1])):
        for train, dev in folds(examples, 3):
            assert dev and not set(map(key, train)) & set(map(key, dev))


def test_a_class_of_one_row_stays_in_train_and_too_many_folds_are_refused(capsys):
    examples = [Example(f"text {at}", label="usual" if at else "lone") for at in range(9)]
    assert all(examples[0] in train for train, _ in folds(examples, 2))
    assert '"lone" can\'t be in train and a fold at once' in capsys.readouterr().err
    with pytest.raises(TlkitError, match="too few distinct"):
        folds(examples, 10)
