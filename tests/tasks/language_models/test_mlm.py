import math
import weakref
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.utils._python_dispatch import TorchDispatchMode

import tlkit
from tests import tiny
from tlkit.data.examples import Example
from tlkit.engine.steps.stepper import Stepper
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.language_models.mlm import Mlm


def text(words, seed=0):
    return " ".join(np.random.default_rng([words, seed]).choice(tiny.WORDS, words))


@pytest.fixture
def trained_on(monkeypatch):
    """The windows that reach the optimizer."""
    seen, accumulate = [], Stepper.accumulate
    monkeypatch.setattr(Stepper, "accumulate", lambda self, windows: seen.extend(windows) or accumulate(self, windows))
    return seen


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
@pytest.mark.parametrize("sizes", [(5, 40, 3), (2000,), (3,)])
def test_every_token_is_trained_on_once_an_epoch_in_framed_blocks(model, tmp_path, trained_on, family, sizes):
    corpus, tokenizer = tmp_path / "corpus.txt", tiny.tokenizer(family)
    corpus.write_text("\n\n".join(map(text, sizes)))
    flags = {"dev": [{"text": "we met"}], "max_length": 16, "epochs": 2}
    tlkit.pretrain(model=model(family), train=corpus, out=tmp_path / "run", **flags)
    expected = Counter(tokenizer(" ".join(map(text, sizes)), add_special_tokens=False).input_ids)
    assert expected.total() == sum(sizes)
    for epoch in (trained_on[: len(trained_on) // 2], trained_on[len(trained_on) // 2 :]):
        found = Counter()
        for window in epoch:
            ids = window.ids.copy()
            ids[window.positions] = window.targets
            assert len(ids) <= 16 and (ids[0], ids[-1]) == (tokenizer.cls_token_id, tokenizer.sep_token_id)
            found.update(ids[1:-1].tolist())
        assert found == expected


def test_masks_are_drawn_anew_each_epoch(model, tmp_path, trained_on):
    tlkit.pretrain(model=model(), train=[{"text": text(200)}], dev=[{"text": "we met"}], epochs=3, out=tmp_path)
    assert len({tuple(window.positions) for window in trained_on}) == len(trained_on) == 3


@pytest.mark.parametrize(("epochs", "rate", "masked", "kept"), [(2, 0.15, 0.8, 0.1), (3, 0.4, 0.5, 0.2)])
def test_masking_follows_the_rate_and_the_split_of_the_passes(model, tmp_path, trained_on, epochs, rate, masked, kept):
    task, rows = Mlm(PretrainedModel(model()).tokens(None)), [{"text": text(200, seed)} for seed in range(100)]
    run = tlkit.pretrain(model=model(num_hidden_layers=1), train=rows, dev=rows[:1], epochs=epochs, out=tmp_path)
    assert run.metrics["dev"]["masked_tokens"] == 30
    shown = np.concatenate([window.ids[window.positions] for window in trained_on])
    targets = np.concatenate([window.targets for window in trained_on])
    assert len(shown) / (epochs * 100 * 200) == pytest.approx(rate, abs=0.002)
    assert np.mean(shown == task.mask_id) == pytest.approx(masked, abs=0.015)
    assert np.mean(shown == targets) == pytest.approx(kept, abs=0.015)
    assert not {*targets, *shown[shown != task.mask_id]} & set(task.tokens.tokenizer.all_special_ids)


def test_one_word_lines_at_batch_size_1_have_a_finite_loss(model, tmp_path):
    run = tlkit.pretrain(model=model(), train=[{"text": w} for w in tiny.WORDS], out=tmp_path, batch_size=1, epochs=1)
    assert math.isfinite(run.metrics["dev"]["loss"])
    assert all(tensor.isfinite().all() for tensor in load_file(tmp_path / "model.safetensors").values())


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_perplexity_is_transformers_at_any_batch_size_and_order(model, family):
    rows, task = [{"text": text(size)} for size in range(1, 30)], Mlm(PretrainedModel(model(family)).tokens(None))
    plain, total, count = transformers.AutoModelForMaskedLM.from_pretrained(model(family)), 0.0, 0
    for (window,) in task.encode([Example(row["text"]) for row in rows], training=False):
        labels = np.full(len(window.ids), -100)
        labels[window.positions] = window.targets
        loss = plain(torch.tensor(window.ids)[None].long(), labels=torch.tensor(labels)[None]).loss.item()
        total, count = total + loss * len(window.positions), count + len(window.positions)
    for data, size in ((rows, 1), (rows, 8), (rows[::-1], None)):
        found = tlkit.evaluate(model=model(family), data=data, batch_size=size)["perplexity"]
        assert found == pytest.approx(math.exp(total / count), rel=1e-5)


def test_the_pooler_and_the_next_sentence_head_survive(model, tmp_path):
    folder = model("bert", "AutoModelForPreTraining")
    tlkit.pretrain(model=folder, train=tiny.reviews(20), out=tmp_path, max_steps=1)
    old, new = (transformers.AutoModelForPreTraining.from_pretrained(name) for name in (folder, tmp_path))
    as_classifier = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert torch.equal(as_classifier.bert.pooler.dense.weight, old.bert.pooler.dense.weight)
    assert torch.equal(new.cls.seq_relationship.weight, old.cls.seq_relationship.weight)
    assert not torch.equal(new.bert.embeddings.LayerNorm.bias, old.bert.embeddings.LayerNorm.bias)


class LiveBytes(TorchDispatchMode):
    """Counts tensor storage exactly, where the memory of a process varies from run to run."""

    def __init__(self):
        super().__init__()
        self.live, self.peak = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_meta and not result.is_mkldnn:
            self.live[result.untyped_storage()] = result.untyped_storage().nbytes()
            self.peak = max(self.peak, sum(self.live.values()))
        return result


@pytest.mark.slow
def test_scoring_more_blocks_takes_no_more_memory(model):
    peaks = []
    for blocks in (100, 2000):
        with LiveBytes() as counter:
            tlkit.evaluate(model=model(), data=[{"text": text(30, seed)} for seed in range(blocks)])
        peaks.append(counter.peak)
    assert peaks[1] < 1.05 * peaks[0]
