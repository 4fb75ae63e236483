import re
from itertools import groupby

import pytest

from tests import tiny
from tlkit.data.tagging.tags import spans
from tlkit.jobs.demo import SAMPLE, SENTENCE


def names_and_patterns(split):
    names, patterns = set(), set()
    for row in tiny.read_jsonl(SAMPLE / f"{split}.jsonl"):
        names |= {" ".join(row["tokens"][start:end]) for _, start, end in spans(row["ner_tags"])}
        outside = (word if tag == "O" else "_" for word, tag in zip(row["tokens"], row["ner_tags"], strict=True))
        patterns.add(" ".join(word for word, _ in groupby(outside)))
    return names, patterns


@pytest.mark.parametrize("split", ["dev", "test"])
def test_the_sample_scores_on_unseen_names_and_patterns(split):
    for seen, held in zip(names_and_patterns("train"), names_and_patterns(split), strict=True):
        assert held and not seen & held


def test_the_sample_holds_none_of_the_showcases_names():
    text = "".join(path.read_text(encoding="utf-8") for path in SAMPLE.iterdir())
    assert not [word for word in SENTENCE.rstrip(".").split() if word.istitle() and re.search(rf"\b{word}\b", text)]
