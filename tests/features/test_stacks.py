"""Several models: side by side, and ranked."""

import json
import pickle

import numpy as np
import pytest

import tlkit
from tests import tiny

TEXTS = ["Ana met Omar's bank in Oslo-based firms " * 4, "", "we left"]


@pytest.fixture(scope="module")
def models(model):
    return [model("bert"), model("roberta", num_hidden_layers=5, hidden_size=16)]


@pytest.mark.parametrize("flags", [{}, {"combine": "none", "word_pool": "mean"}, {"layers": "0,-1", "combine": "sum"}])
def test_stacked_vectors_are_the_separate_ones(models, flags):
    stack, *apart = (tlkit.Embedder(name, max_length=16, **flags) for name in (models, *models))
    reads = [
        lambda x: np.concatenate(x.words(TEXTS)),
        lambda x: x.sentences(TEXTS),
        lambda x: x.spans(TEXTS[:1], [(4, 12)]),
    ]
    for read in reads:
        assert np.array_equal(read(stack), np.concatenate(list(map(read, apart)), axis=-1))
    assert stack.width == sum(x.width for x in apart)


def test_a_stack_has_unit_length_is_stored_and_has_no_tokens(models, tmp_path):
    stack = pickle.loads(pickle.dumps(tlkit.Embedder(models, normalize=True)))
    vectors = stack.transform(TEXTS)
    assert np.linalg.norm(vectors[:, :128], axis=1) == pytest.approx(0.5**0.5)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    rows = [{"text": text, "doc_id": at // 2} for at, text in enumerate(TEXTS)]
    stores = [
        tlkit.extract(model=x, data=rows, context="document", out=tmp_path / str(at))
        for at, x in enumerate([models, *models])
    ]
    assert np.array_equal(stores[0].features, np.concatenate([x.features for x in stores[1:]], axis=1))
    assert [x["layers"] for x in stores[0].meta["models"]] == [[1, 2, 3, 4], [2, 3, 4, 5]]
    with pytest.raises(tlkit.TlkitError, match="different tokens"):
        stack.tokens(TEXTS)


@pytest.mark.parametrize(
    ("task", "rows", "flags"), [("ner", tiny.tagged, {"control": "none"}), ("classify", tiny.reviews, {})]
)
def test_a_probe_on_a_stack_loads_and_scores_as_it_did(models, tmp_path, task, rows, flags):
    data = {"train": rows(60), "dev": rows(20, seed=1), "max_length": 8}
    run = tlkit.probe(task, model=models, stack=True, features="concat:last2", **data, **flags, out=tmp_path / "a")
    moved = run.path.rename(tmp_path / "b")
    assert json.loads((moved / "tlkit.json").read_text())["probe"]["width"] == 48
    score = run.metrics["probing"]["probes"][0]["dev"]["f1"]
    assert tlkit.evaluate(model=moved, data=data["dev"])["f1"] == pytest.approx(score) and score > 0.8
    assert len(tlkit.load(moved).predict(TEXTS)) == 3


@pytest.mark.slow
def test_models_are_ranked_the_winner_is_saved_and_a_broken_one_loses_nothing(model, tmp_path, capsys):
    (broken := tmp_path / "broken").mkdir()
    weak, strong = model("roberta", hidden_size=2, num_attention_heads=1), model("bert")
    data = {"train": tiny.tagged(60), "dev": tiny.tagged(20, seed=1)}
    run = tlkit.probe("ner", model=[broken, weak, strong], **data, out=tmp_path / "out")
    first, second, last = run.metrics["models"]
    alone = tlkit.probe("ner", model=weak, **data, features="last sum:all", control="none", out=tmp_path / "alone")
    assert first["score"] > second["score"] == alone.metrics["dev"]["f1"] and "config.json" in last["error"]
    assert strong.endswith(first["model"]) and first["parameters"] > second["parameters"]
    assert tlkit.evaluate(model=run, data=data["dev"])["f1"] == pytest.approx(first["score"])
    assert "best features" in run.tables()[0][0] and "left out of the ranking" in capsys.readouterr().err
    assert str(tmp_path) not in (run.path / "README.md").read_text() + (run.path / "metrics.json").read_text()
    with pytest.raises(tlkit.TlkitError, match=r"config\.json"):
        tlkit.probe("ner", model=[broken, tmp_path], **data, out=tmp_path / "none")
