import itertools

import datasets
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tests.parts import bare
from tlkit import TlkitError
from tlkit.data.examples import Example, Split
from tlkit.data.splits import corpus
from tlkit.reports.record import read_record


def lines(count, start=0):
    return [{"text": f"we met {number} in Oslo"} for number in range(start, start + count)]


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_an_added_word_changes_no_other_and_starts_from_its_pieces(model, tmp_path, family):
    rows = [{"text": f"we saw cardi {word} xq"} for word in tiny.FILLER] + [{"text": "a cardigan"}]
    flags = {"add_words": 1, "learning_rate": 1e-12, "max_steps": 1}
    tlkit.pretrain(model=model(family), train=rows, dev=rows, out=tmp_path, **flags)
    old, new = (transformers.AutoTokenizer.from_pretrained(name) for name in (model(family), tmp_path))
    assert read_record(tmp_path).entries()["added_words"] == ["cardi"]
    assert new("a cardigan, a tachycardi").input_ids == old("a cardigan, a tachycardi").input_ids
    before, after = (x("we saw cardi today", add_special_tokens=False).input_ids for x in (old, new))
    start = len(old.tokenize("we saw"))
    assert after == [*before[:start], len(old), before[-1]]
    plain = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
    for table in (plain.get_input_embeddings().weight, plain.get_output_embeddings().bias):
        torch.testing.assert_close(table[len(old)], table[before[start:-1]].mean(0))
    assert tlkit.Embedder(tmp_path).tokens([["saw", "cardi", "today"]])[0].shape[0] == 3


def test_general_text_shows_forgetting(model, tmp_path):
    general = [{"text": "QQQ ZZZ XXX"}] * 3
    run = tlkit.pretrain(
        model=model(), train=lines(60), general_dev=general, learning_rate=1e-2, epochs=3, out=tmp_path
    )
    assert run.metrics["general_before"] == pytest.approx(bare(tlkit.evaluate(model=model(), data=general)))
    assert bare(run.metrics["general"]) == pytest.approx(bare(tlkit.evaluate(model=run, data=general)))
    assert run.metrics["general"]["perplexity"] > run.metrics["general_before"]["perplexity"]


def test_a_budget_in_tokens_and_packed_steps(model, tmp_path):
    flags = {"pack": True, "max_tokens": 2560, "batch_size": 2, "max_length": 64}
    tlkit.pretrain(model=model(), train=lines(160, 100), dev=lines(2), out=tmp_path, **flags)
    training = read_record(tmp_path).entries()["training"]  # of windows of 9 tokens
    assert training["batch_size"] == 14 and training["tokens"] == pytest.approx(2560, rel=0.05)


def test_a_folder_stands_for_its_files(model, tmp_path):
    (tmp_path / "text/more").mkdir(parents=True)
    for name in ("a.txt", "more/b.txt", ".hidden", "README.md"):
        (tmp_path / "text" / name).write_text(f"we met {name}\nwe left {name}\n")
    tlkit.pretrain(model=model(), train=tmp_path / "text", dev=lines(2), out=tmp_path / "run", max_steps=1)
    assert read_record(tmp_path / "run").entries()["data"]["train"] == {
        "name": "text",
        "found": "plain text",
        "examples": 4,
    }


@pytest.mark.slow
def test_an_endless_hub_set_is_streamed_as_far_as_the_budget(model, tmp_path, monkeypatch):
    def load(name, subset, streaming):
        rows = datasets.IterableDataset.from_generator(lambda: (lines(1, at)[0] for at in itertools.count()))
        return datasets.IterableDatasetDict(train=rows)

    monkeypatch.setattr(datasets, "load_dataset", load)
    flags = {"model": model(), "train": "someone/endless", "stream": True, "out": tmp_path}
    with pytest.raises(TlkitError, match="--stream needs --max-tokens"):
        tlkit.pretrain(**flags)
    tlkit.pretrain(**flags, max_tokens=2000)
    training = read_record(tmp_path).entries()["training"]
    assert training["tokens"] == pytest.approx(2000, rel=0.1) and training["history"][-1]["epoch"] <= 1


def test_the_held_out_text_stays_small_and_apart(monkeypatch):
    monkeypatch.setattr(corpus, "SAMPLE_CHARACTERS", 200 * corpus.DOCUMENT_CHARACTERS)
    for count in (1000, 10_000):
        texts = [f"Text {number % (count // 2)}" for number in range(count)]
        train, dev = corpus.hold_out_documents(Split("corpus", lambda texts=texts: map(Example, texts)))
        train, dev = [x.text for x in train], [x.text for x in dev]
        assert 10 < len(dev) < 30 and sorted(train + dev) == sorted(texts) and not set(train) & set(dev)


def test_a_large_corpus_of_few_documents_still_gives_one_to_hold_out(monkeypatch):
    monkeypatch.setattr(corpus, "SAMPLE_CHARACTERS", 1)
    assert [len(list(x)) for x in corpus.hold_out_documents(Split("corpus", lambda: map(Example, "abc")))] == [2, 1]
    with pytest.raises(TlkitError, match="too little to hold any out"):
        corpus.hold_out_documents(Split("corpus", lambda: map(Example, "aAa")))


def test_of_a_single_document_the_end_is_held_out(model, tmp_path):
    text = " ".join(["we met"] * 45 + ["Ana"] * 10)
    run = tlkit.pretrain(model=model(), train=[{"text": text}], out=tmp_path, max_steps=1)
    assert run.metrics["before"] == pytest.approx(
        bare(tlkit.evaluate(model=model(), data=[{"text": "Ana " * 10}])), rel=1e-5
    )
