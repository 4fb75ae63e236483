import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example, Split
from tlkit.models.fast.network import make_network
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.base.task import TrainingData
from tlkit.tasks.language_models.nsp import MlmNsp

NAMES = [*tiny.PEOPLE, *tiny.PLACES]


def about(name, seed=0):
    """A document whose every sentence begins with its own name."""
    random = np.random.default_rng([seed, NAMES.index(name)])
    return " ".join(f"{name} {' '.join(random.choice(tiny.FILLER, random.integers(1, 4)))}." for _ in range(9))


@pytest.fixture
def bert(model):
    return model("bert", "AutoModelForPreTraining")


def drawn(folder, epochs, **options):
    pretrained, corpus = PretrainedModel(folder), Split("corpus", lambda: [Example(about(name)) for name in NAMES])
    task, data = MlmNsp(pretrained.tokens(24)), TrainingData(corpus, pretrained, options)
    task.initialize(data)
    blocks = data.windows(task)
    return task, [task.draw(block, (epoch, at)) for epoch in range(epochs) for at, block in enumerate(blocks)]


@pytest.mark.parametrize("whole_word", [False, True])
def test_half_of_the_pairs_follow_and_the_rest_come_from_another_document(bert, whole_word):
    task, windows = drawn(bert, 50, whole_word=whole_word)
    for window in windows:
        ids = window.ids.copy()
        ids[window.positions[1:]] = window.targets[1:]
        first, second = ([task.tokens.tokenizer.decode(x) for x in ids[window.types == part]] for part in (0, 1))
        assert len(ids) <= 24 and first[0] == "[CLS]" and first[-2:] == [".", "[SEP]"] and second[-1] == "[SEP]"
        assert second[0] in NAMES and (second[0] == first[1]) == (window.targets[0] == -2)
        if window.targets[0] == -2:
            assert " ".join(first[1:-1] + second[:-1]).replace(" .", ".") in about(first[1])
    assert np.mean([window.targets[0] == -2 for window in windows]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("fast", [True, False])
def test_the_loss_is_that_of_transformers(bert, fast):
    task, windows = drawn(bert, 1)
    options = {"device": torch.device("cpu"), "dtype": torch.float32}
    network = make_network(task.load_model(PretrainedModel(bert)), task.head, fast=fast, **options)
    batch = network.collate(windows)
    found = task.loss(network(batch), batch["targets"]).double() @ torch.tensor(
        np.concatenate(task.objective.weights(windows))
    )
    ids, types, mask = (torch.zeros(len(windows), 24, dtype=torch.long) for _ in range(3))
    labels = torch.full_like(ids, -100)
    for row, x in enumerate(windows):
        ids[row, : len(x.ids)], types[row, : len(x.ids)] = torch.tensor(x.ids), torch.tensor(x.types)
        mask[row, : len(x.ids)], labels[row, x.positions[1:]] = 1, torch.tensor(x.targets[1:]).long()
    pairs = torch.tensor([window.targets[0] + 2 for window in windows])
    plain = transformers.BertForPreTraining.from_pretrained(bert)
    assert found.item() == pytest.approx(plain(ids, mask, types, labels=labels, next_sentence_label=pairs).loss.item())


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_a_run_trains_the_head_and_scores_perplexity_as_evaluate_does(bert, tmp_path, lora_rank):
    rows = [{"text": about(name, seed)} for name in NAMES for seed in range(2)] + [{"text": "Oslo"}]
    flags = {"objective": "mlm+nsp", "max_length": 24, "max_steps": 4, "lora_rank": lora_rank}
    run = tlkit.pretrain(model=bert, train=rows, dev=rows, out=tmp_path, **flags)
    old, new = (transformers.BertForNextSentencePrediction.from_pretrained(name) for name in (bert, tmp_path))
    assert not torch.equal(old.cls.seq_relationship.weight, new.cls.seq_relationship.weight)
    assert 0 < run.metrics["dev"]["nsp_accuracy"] < 1
    for folder in [tmp_path, tmp_path / "adapter"][: 2 if lora_rank else 1]:
        assert tlkit.evaluate(model=folder, data=rows)["loss"] == pytest.approx(run.metrics["dev"]["loss"], rel=1e-5)
    assert transformers.pipeline("fill-mask", model=str(tmp_path))("we [MASK]")


@pytest.mark.parametrize("family", ["roberta", "distilbert", "bert"])
def test_a_model_without_the_head_is_refused(model, tmp_path, family):
    with pytest.raises(TlkitError, match="has no next-sentence head"):
        tlkit.pretrain(
            model=model(family), train=[{"text": about(x)} for x in NAMES], objective="mlm+nsp", out=tmp_path
        )


def test_one_document_is_refused(bert, tmp_path):
    with pytest.raises(TlkitError, match="at least two documents"):
        tlkit.pretrain(model=bert, train=[{"text": about("Ana")}], objective="mlm+nsp", out=tmp_path)
