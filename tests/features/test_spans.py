import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.tables.phrase_spans import occurrences


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("pool", ["mean", "max", "first", "last"])
def test_a_span_is_its_tokens_in_plain_transformers(model, family, pool):
    text, start, end = "we met Xyz in Oslo today", 3, 13
    inputs = transformers.AutoTokenizer.from_pretrained(model(family))(text, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(model(family))(**inputs).last_hidden_state[0].numpy()
    own = states[inputs.char_to_token(start) : inputs.char_to_token(end - 1) + 1]
    keep = [bool(x.strip("\u0120\u2581")) for x in inputs.tokens()[inputs.char_to_token(start) :][: len(own)]]
    assert keep[0] and keep[-1] and len(own) > 3
    expected = {"mean": own.mean(0), "max": own.max(0), "first": own[0], "last": own[-1]}[pool]
    found = tlkit.Embedder(model(family), layers="-1", span_pool=pool).spans([text], [(start, end)])
    np.testing.assert_allclose(found, expected[None], atol=1e-5)


@pytest.mark.parametrize("context", ["sentence", "document"])
def test_overlapping_spans_across_windows_are_their_tokens(model, tmp_path, context):
    text = " ".join(["we met in Oslo"] * 6)
    rows = [{"text": x, "doc_id": "a"} for x in ("Ana left", text, text)]
    flags = {"model": model(), "data": rows, "max_length": 8, "context": context, "combine": "none"}
    spans = tlkit.extract(**flags, out=tmp_path / "a", target=["met in Oslo we met", "in", "Oslo we"])
    tokens = tlkit.extract(**flags, out=tmp_path / "b", level="token")
    assert list(map(len, spans)) == [0, 14, 14]
    for row, vector in enumerate(spans.features):
        found = spans.trace(row)
        inside = [found["start"] <= start < found["end"] for start, _ in tokens.example(found["example"])["offsets"]]
        np.testing.assert_allclose(vector, tokens[found["example"]][inside].mean(0), atol=1e-5)


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("bank", "Bank, banks, embank, the BANK's bank_x bank", ["Bank", "BANK", "bank"]),
        ("new  york ", "New\nYork, new\u00a0york, newyork", ["New\nYork", "new\u00a0york"]),
        ("caf\u00e9", "cafe\u0301 cafe caf\u00e9s", ["cafe\u0301"]),
        ("cafe", "cafe\u0301", []),
        ("don't", "don\u2019t", ["don\u2019t"]),
        ("C++", "C++11 and C", ["C++"]),
        ("a.b", "axb a.b", ["a.b"]),
        ("\u94f6\u884c", "\u6211\u53bb\u94f6\u884c\u4e86", ["\u94f6\u884c"]),
    ],
)
def test_a_target_matches_whole_words_however_they_are_typed(target, text, expected):
    assert [text[start:end] for start, end in occurrences(text, [target], False)] == expected


def test_targets_are_stored_with_their_places_and_the_rest_are_reported(model, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("the bank saw a Bank\nwe left\nbanks\nbank\n")
    flags = {"model": model(), "data": tmp_path / "a.txt", "out": tmp_path / "a", "overwrite": True}
    store = tlkit.extract(**flags, target="bank")
    assert store.trace(1) == {"example": 0, "span": "Bank", "start": 15, "end": 19, "text": "the bank saw a Bank"}
    assert store.empty.tolist() == [1, 2] and store.meta["empty_examples"] == 2
    assert "line 2: the target does not occur, so the example has no row. 2 in all" in capsys.readouterr().err
    expected = tlkit.Embedder(model()).spans(["the bank saw a Bank", ["bank"]], np.array([[15, 19], [0, 4]]))
    np.testing.assert_allclose(store.features[1:], expected, atol=1e-5)
    assert len(tlkit.extract(**flags, target="Bank", match_case=True).features) == 1
    with pytest.raises(TlkitError, match=r"No example of .* holds the target"):
        tlkit.extract(**flags, target="ban")
    with pytest.raises(TlkitError, match="needs a table"):
        tlkit.extract(**flags, target_column="word")


def test_a_column_names_each_rows_target(model, tmp_path):
    (tmp_path / "a.csv").write_text("text,Word\nwe met, met\nwe met,\"[0, 2]\"\nwe met,\nwe met,\"['met', 'we']\"\n")
    flags = {"model": model(), "data": tmp_path / "a.csv", "out": tmp_path / "a", "overwrite": True}
    for column in ("word", "2"):
        store = tlkit.extract(**flags, target_column=column)
        assert [store.example(at)["spans"] for at in range(4)] == [["met"], ["we"], [], ["we", "met"]]
    with pytest.raises(TlkitError, match=r'no column "wrod".*Did you mean "Word"'):
        tlkit.extract(**flags, target_column="wrod")


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([(0, 2), (3, 6)], "there are 2 for 1"),
        ([(3, 7)], "not a span of a text of 6"),
        ([(3, 3)], "not a span"),
        ([(-3, 6)], "not a span"),
        (["we"], "a start and an end"),
        ([(2, 3)], "makes no token"),
    ],
)
def test_a_wrong_span_is_refused(model, spans, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.Embedder(model("roberta")).spans(["we met"], spans)
