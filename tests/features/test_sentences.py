"""Sentence vectors for scikit-learn, and from sentence-transformers checkpoints."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from safetensors.torch import save_file
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tlkit
import tlkit.tasks
from tests import tiny
from tlkit import TlkitError


def test_an_embedder_is_a_scikit_learn_transformer(model):
    rows, embedder = pd.DataFrame(tiny.reviews(60)), tlkit.Embedder(model(), layers="0")
    grid = {"embedder__sentence_pool": ["cls", "mean"]}  # the embedding of the first token tells nothing
    search = GridSearchCV(make_pipeline(embedder, LogisticRegression(C=100)), grid, cv=2).fit(rows.text, rows.label)
    assert search.cv_results_["mean_test_score"].tolist() == [0.5, pytest.approx(1, abs=0.05)]
    assert pickle.loads(pickle.dumps(search)).predict(np.array(["we met good"])).tolist() == ["good"]
    frame = (
        clone(embedder).set_params(layers="last2", combine="none").set_output(transform="pandas").transform(rows.text)
    )
    assert frame.shape == (60, 64) and embedder.fit_transform(rows[["text"]]).shape == (60, 32)
    assert embedder.transform([]).shape == (0, 32)


def test_layers_kept_apart_are_the_parts_of_the_concat(model):
    apart, joined = (tlkit.Embedder(model(), layers="0,2,-1", combine=how, max_length=6) for how in ("none", "concat"))
    texts = ["we met Xyz in Oslo today", ""]
    assert [rows.shape for rows in apart.words(texts)] == [(6, 3, 32), (0, 3, 32)]
    np.testing.assert_array_equal(apart.words(texts)[0].reshape(6, 96), joined.words(texts)[0])
    np.testing.assert_array_equal(apart.sentences(texts).reshape(2, 96), joined.sentences(texts))


def with_modules(source, folder, pooling, *others):
    shutil.copytree(source, folder)
    kinds = ["Transformer", "Pooling", *others]
    modules = [
        {"path": f"{at}_{x}" if at else "", "type": f"sentence_transformers.models.{x}"} for at, x in enumerate(kinds)
    ]
    files = {
        "modules.json": modules,
        "sentence_bert_config.json": {"max_seq_length": 128, "do_lower_case": False},
        "1_Pooling/config.json": pooling,
        "2_Dense/config.json": {"activation_function": "torch.nn.modules.activation.Tanh"},
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    dense = torch.nn.Linear(32, 8)
    save_file({f"linear.{name}": x for name, x in dense.state_dict().items()}, folder / "2_Dense/model.safetensors")
    return dense


@pytest.mark.parametrize(
    "pooling", [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"pooling_mode": "cls"}]
)
def test_a_checkpoints_own_pooling_is_followed(model, tmp_path, pooling):
    dense = with_modules(model(), tmp_path / "m", pooling, "Dense", "Normalize")
    inputs = transformers.AutoTokenizer.from_pretrained(model())("we met in Oslo", return_tensors="pt")
    with torch.no_grad():
        first = transformers.AutoModel.from_pretrained(model())(**inputs).last_hidden_state[:, 0]
        expected = torch.nn.functional.normalize(dense(first).tanh())
    flags = {"model": tmp_path / "m", "sentence_pool": "model"}
    store = tlkit.extract(**flags, data=[{"text": "we met in Oslo"}], level="sentence", out=tmp_path / "a")
    np.testing.assert_allclose(store.features, expected, atol=1e-5)
    np.testing.assert_allclose(tlkit.Embedder(**flags).sentences(["we met in Oslo"]), expected, atol=1e-5)
    assert store.meta["max_length"] == 128


@pytest.mark.parametrize(("include_prompt", "first"), [(True, 0), (False, 3)])
def test_prompts(model, tmp_path, include_prompt, first):
    with_modules(model(), folder := tmp_path / "m", {"pooling_mode": "mean", "include_prompt": include_prompt})
    prompts = {"prompts": {"query": "we saw ", "passage": "then a "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    encoder, tokenizer = (x.from_pretrained(model()) for x in (transformers.AutoModel, transformers.AutoTokenizer))
    for flags, prompt in [
        ({}, "we saw "),
        ({"prompt_name": "passage"}, "then a "),
        ({"prompt": "in the "}, "in the "),
        ({"prompt": ""}, ""),
    ]:
        states = encoder(**tokenizer(prompt + "Ana left", return_tensors="pt")).last_hidden_state.detach()
        found = tlkit.Embedder(folder, sentence_pool="model", **flags).sentences(["Ana left"])
        np.testing.assert_allclose(found, states[:, first * bool(prompt) :].mean(1), atol=1e-5)
    (task,) = tlkit.Embedder(folder, sentence_pool="model", max_length=8).tasks("sentence")
    (windows,) = task.encode([tlkit.tasks.Example("Ana left " * 6)], training=False)
    assert {tokenizer.decode(x.ids[1:3]) for x in windows} == {"we saw"}
    assert sum(len(x.positions) for x in windows) == 16 - first
    with pytest.raises(TlkitError, match='no prompt "title", only "query", "passage"'):
        tlkit.Embedder(folder, prompt_name="title")
    with pytest.raises(TlkitError, match="for sentence vectors"):
        tlkit.Embedder(folder, prompt="a").words(["Ana"])


def test_pooling_that_would_differ_is_refused(model, tmp_path):
    with_modules(model(), tmp_path / "a", {"pooling_mode_weightedmean_tokens": True})
    with_modules(model(), tmp_path / "b", {"pooling_mode": "mean"}, "LayerNorm")
    for folder, message in (
        (tmp_path / "a", "weightedmean"),
        (tmp_path / "b", "LayerNorm"),
        (model(), "no modules.json"),
    ):
        with pytest.raises(TlkitError, match=message):
            tlkit.Embedder(folder, sentence_pool="model")
    with pytest.raises(TlkitError, match="reads the top layer"):
        tlkit.Embedder(tmp_path / "a", sentence_pool="model", layers="last4")


def test_normalize(model):
    plain, scaled = (tlkit.Embedder(model(), normalize=x).words(["we met"])[0] for x in (False, True))
    np.testing.assert_allclose(scaled, torch.nn.functional.normalize(torch.tensor(plain)), atol=1e-6)


def test_a_window_that_only_the_tokenizer_states_is_followed(model, tmp_path):
    with_modules(model(), tmp_path / "m", {"pooling_mode": "mean"})
    (tmp_path / "m/sentence_bert_config.json").write_text("{}")
    transformers.AutoTokenizer.from_pretrained(model(), model_max_length=20).save_pretrained(tmp_path / "m")
    assert tlkit.Embedder(tmp_path / "m", sentence_pool="model").max_length == 20
