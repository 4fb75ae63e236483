import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tlkit
from tests import tiny
from tests.parts import bare
from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.whole_words import passages
from tlkit.tasks.language_models.mlm import Mlm

TOKENS = {family: Tokens(tiny.tokenizer(family), 64) for family in tiny.FAMILIES}


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_all_pieces_of_a_word_are_masked_or_none_at_the_rate_asked_for(family):
    tokens, before = TOKENS[family], "we met in Oslo then " * 3
    word = next(x for x in ("QZXJV", "QZXJ") if len(tokens.texts([f"we {x}"])[0]) - len(tokens.texts(["we"])[0]) == 5)
    task, start = Mlm(tokens), 1 + len(tokens.texts([before])[0])
    task.restore({"mask_rate": 0.3, "whole_word": True})
    [[block]] = task.encode([Example(f"{before}{word}, {tokens.tokenizer.sep_token} a film")], training=True)
    drawn = [task.draw(block, (key,)) for key in range(2000)]
    chosen = [np.isin(range(start, start + 5), window.positions).sum() for window in drawn]
    assert set(chosen) == {0, 5} and np.mean(chosen) / 5 == pytest.approx(0.3, abs=0.03)
    assert {(window.ids[start : start + 5] == task.mask_id).sum() for window in drawn} == {0, 5}
    assert any(start in x.positions and start + 5 not in x.positions for x in drawn)  # the comma is a word of its own
    targets = np.concatenate([window.targets for window in drawn])
    assert not set(targets) & set(tokens.tokenizer.all_special_ids)
    assert len(targets) / 2000 / len(block.positions) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_each_chinese_character_is_a_word(family):
    assert len(passages(TOKENS[family], ["\u6211\u4eec\u53bb\u4e86"])[0].words) == 4


@given(st.text(), st.sampled_from(tiny.FAMILIES), st.integers(1, 12), st.booleans())
def test_blocks_hold_every_token_and_cut_no_word_that_fits(text, family, capacity, by_sentence):
    (passage,) = passages(TOKENS[family], [text])
    blocks = passage.blocks(capacity, by_sentence=by_sentence)
    assert [x for block in blocks for x in block.ids] == TOKENS[family].texts([text])[0].tolist()
    assert all(0 < len(block.ids) <= capacity for block in blocks)
    if blocks and np.diff([*passage.words, len(passage.ids)]).max() <= capacity:
        assert set(np.cumsum([len(block.ids) for block in blocks[:-1]])) <= set(passage.words)


def test_evaluate_masks_as_the_run_did(model, tmp_path):
    rows = [{"text": f"we met Xylophone{at} in Oslo"} for at in range(20)]
    run = tlkit.pretrain(model=model(), train=rows, dev=rows, whole_word=True, max_steps=1, out=tmp_path)
    scores = tlkit.evaluate(model=run, data=rows)
    assert bare(scores) == pytest.approx(bare(run.metrics["dev"]))
    assert scores["intervals"]["perplexity"] == pytest.approx(run.metrics["dev"]["intervals"]["perplexity"])
    assert tlkit.evaluate(model=model(), data=rows)["masked_tokens"] != run.metrics["dev"]["masked_tokens"]
