import csv

import pytest
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_masks_are_filled_as_by_transformers_pipeline(model, family):
    pipeline = transformers.pipeline("fill-mask", model(family), device="cpu", top_k=3)
    expected = pipeline(f"we {pipeline.tokenizer.mask_token} in {pipeline.tokenizer.mask_token} today")
    (found,) = tlkit.predict(model=model(family), text="we [MASK] in <mask> today", top_k=3)
    assert [(mask["start"], mask["end"]) for mask in found["masks"]] == [(3, 9), (13, 19)]
    for mask, guesses in zip(found["masks"], expected, strict=True):
        wanted = [{"token": x["token_str"].strip(), "score": pytest.approx(x["score"], rel=1e-4)} for x in guesses]
        assert mask["top"] == wanted


def test_no_mask_of_a_long_text_is_lost(model):
    (found,) = tlkit.load(model(), max_length=8).predict(["we met in [MASK] today " * 20])
    assert [(mask["start"], len(mask["top"])) for mask in found["masks"]] == [(10 + 23 * at, 5) for at in range(20)]


def test_a_text_without_a_mask_keeps_its_row(model, tmp_path, capsys):
    out = tlkit.predict(model=model(), text=["we met", "a [MASK]"], top_k=2, out=tmp_path / "a.csv")
    rows = csv.DictReader(out.read_text(encoding="utf-8-sig").splitlines())
    assert [(row["text"], row["rank"]) for row in rows] == [("we met", ""), ("a [MASK]", "1"), ("a [MASK]", "2")]
    assert "1 of 2 texts have no [MASK]" in capsys.readouterr().err
    with pytest.raises(TlkitError, match=r"Put \[MASK\] in a text"):
        tlkit.load(model()).predict(["we met"])
