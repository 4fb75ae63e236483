import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from seqeval.metrics import classification_report

from tlkit.metrics.entity_errors import entity_tally, error_kinds, scores_by_type
from tlkit.tasks import Ner

TAGS = st.lists(st.sampled_from(["O", "B-A", "I-A", "B-B", "I-B"]), min_size=12, max_size=12)


def test_each_kind_of_error():
    gold = ["B-A", "I-A", "O", "B-A", "O", "B-A", "I-A", "O", "B-A", "O", "O", "B-B"]
    tags = ["B-A", "O", "O", "B-B", "O", "O", "B-B", "O", "O", "O", "B-A", "B-B"]
    sides = Ner.items({"tags": tags, "gold": gold})
    assert error_kinds(*sides) == dict.fromkeys(["boundary", "type", "boundary and type", "missed", "spurious"], 1)
    assert entity_tally([sides]).scores() == {"f1": 0.2, "precision": 0.2, "recall": 0.2, "partial_f1": 0.4}


@given(TAGS, TAGS)
def test_partial_f1_is_of_the_largest_matching_and_types_score_as_in_seqeval(tags, gold):
    ours, theirs = sides = Ner.items({"tags": [*tags, "B-A"], "gold": [*gold, "B-A"]})
    fits = np.array(
        [[x.label == y.label and x.place[0] < y.place[1] and y.place[0] < x.place[1] for y in theirs] for x in ours]
    )
    matched = fits[linear_sum_assignment(fits, maximize=True)].sum()
    assert entity_tally([sides]).scores()["partial_f1"] == pytest.approx(2 * matched / (len(ours) + len(theirs)))
    report = classification_report([[*gold, "B-A"]], [[*tags, "B-A"]], output_dict=True, zero_division=0)
    for name, row in scores_by_type([sides]).items():
        assert list(row.values()) == pytest.approx(list(report[name].values()))
