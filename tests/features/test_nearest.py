import json
import re
import shutil

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import tlkit
from tests import tiny
from tlkit.features import nearest

ROWS = [{"text": " ".join(x["tokens"])} for x in tiny.tagged(30)] + [{"text": "we saw a bank today"}] * 2
BRUTE = {
    "cosine": lambda x, y: 1 - cdist(x, y, "cosine"),
    "dot": lambda x, y: x @ y.T,
    "euclidean": lambda x, y: -cdist(x, y),
}


@pytest.fixture(scope="module")
def store(model, tmp_path_factory):
    return tlkit.extract(
        model=model(), data=ROWS, combine="none", dtype="float16", out=tmp_path_factory.mktemp("store")
    )


@pytest.mark.parametrize("metric", BRUTE)
@pytest.mark.parametrize("k", [1, 7, 1000])
def test_nearest_equals_a_brute_force_search(store, monkeypatch, metric, k):
    monkeypatch.setattr(nearest, "NUMBERS_AT_A_TIME", 5 * 128)
    rows = store.features.reshape(len(store.features), -1).astype(float)
    scores = BRUTE[metric](rows, rows[3:4])[:, 0].round(9)
    expected = [row for row in np.argsort(-scores, kind="stable") if row != 3][:k]
    found = store.nearest(3, k, metric=metric)
    assert [x["row"] for x in found] == expected
    assert [abs(x["score"]) for x in found] == pytest.approx(abs(scores[expected]))
    assert found[0] == {"row": expected[0], "score": found[0]["score"]} | store.trace(expected[0])
    assert store.nearest(store.features[3], 1)[0]["row"] == 3


@pytest.mark.parametrize(
    ("flags", "query"),
    [
        ({"layers": "0,2", "word_pool": "mean"}, {"word": "Bank"}),
        ({"level": "token"}, {"span": (9, 13)}),
        ({"target": "bank", "combine": "sum"}, {}),
        ({"level": "sentence", "prompt": "then ", "sentence_pool": "max"}, {}),
    ],
)
def test_a_text_finds_itself_even_in_a_stack(model, tmp_path, flags, query):
    models = model() if "token" in flags.values() else [model(), model("roberta")]
    found = tlkit.extract(model=models, data=ROWS, **flags, out=tmp_path).nearest(ROWS[-1]["text"], 2, **query)
    assert [(x["example"], x["score"]) for x in found] == [(30, pytest.approx(1)), (31, pytest.approx(1))]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("a bank", {}, "Say which"),
        ("bank or bank", {"word": "bank"}, "2 times"),
        ("a bank", {"word": "a bank"}, "is 2 words"),
        ("bank", {"layers": "0,1"}, "store's own `layers`"),
        (10**6, {}, "no row"),
        ([1.0], {}, "128 finite"),
        (0, {"k": 0}, "from 1"),
    ],
)
def test_a_query_that_is_unclear_is_refused(store, query, options, message):
    with pytest.raises(tlkit.TlkitError, match=message):
        store.nearest(query, **options)


def test_words_that_came_split_are_asked_for_as_a_list_and_coloured_by_their_part_of_speech(model, tmp_path):
    lines = [f"{at}\t{word}\t_\t{tag}" + "\t_" * 6 for at, word, tag in [(1, "Ana", "PROPN"), (2, "'s", "PART")]]
    (path := tmp_path / "a.conllu").write_text("\n".join(lines))
    store = tlkit.extract(model=model("roberta"), data=path, out=tmp_path / "store")
    assert store.nearest(["Ana", "'s"], span=(4, 6))[0]["score"] == pytest.approx(1)
    assert [x[3] for x in points(store)] == ["PROPN", "PART"]


def test_a_model_that_has_changed_is_refused(model, tmp_path):
    own = shutil.copytree(model(), tmp_path / "model")
    store = tlkit.extract(model=own, data=ROWS, out=tmp_path / "store")
    tiny.save_model(own, "bert", initializer_range=0.2)
    with pytest.raises(tlkit.TlkitError, match="has changed"):
        store.nearest("bank")


def points(store):
    page = (store.path / "map.html").read_text()
    assert page.count("</script>") == 2 and "<img" not in page and "://" not in page
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])["points"]


def test_the_map_holds_each_row_with_its_sentence_and_label_as_text(model, tmp_path):
    text = "a </script><img src=x> bank"
    rows = [{"text": text, "label": "<img>", "topic": "money"}, {"text": "Bank", "label": 2, "topic": "river"}]
    flags = {"model": model(), "out": tmp_path, "overwrite": True}
    assert points(tlkit.extract(data=rows, target="bank", **flags)) == [
        [text[:-4], "bank", "", "<img>"],
        ["", "Bank", "", "2"],
    ]
    assert points(tlkit.extract(data=rows, level="sentence", colour_by="topic", **flags))[0] == ["", "", text, "money"]
    tagged = [{"tokens": ["Ana", "Lee", "left"], "ner_tags": ["B-PER", "I-PER", "O"]}]
    assert [x[3] for x in points(tlkit.extract(data=tagged, **flags))] == ["PER", "PER", "O"]
    assert {x[3] for x in points(tlkit.extract(data=ROWS, target=["bank", "film"], **flags))} == {"bank", "film"}
    assert points(tlkit.extract(data=[{"text": ""}], **flags)) == []
    assert not (tlkit.extract(data=ROWS, map=False, **flags).path / "map.html").exists()
