"""An embedder's export, and the server that OpenAI's client talks to."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import onnxruntime
import openai
import pytest
import torch
import uvicorn
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import tlkit
from tests import tiny
from tests.jobs.test_serve import ask
from tlkit.jobs.serve.app import application
from tlkit.jobs.serve.command import _with_store
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import inference_settings

TEXTS = ["we met Ana in Oslo", "very good"]
WITHOUT_TORCH = """
import json, sys, tlkit
export, store, out, *texts = sys.argv[1:]
vectors = tlkit.Embedder(export).sentences(texts).tolist()
hits = tlkit.open_features(store).search(texts[0], 3, model=export)
own = tlkit.extract(model=export, data=[{"text": x} for x in texts], level="passage", out=out).search(texts[1], 1)
assert own[0]["text"] == texts[1] and not {"torch", "transformers"} & sys.modules.keys()
print(json.dumps([vectors, [hit["_id"] for hit in hits]]))
"""


def checkpoint(source, folder, pooling):
    torch.manual_seed(0)
    stack = [
        modules.Transformer(source, max_seq_length=24),
        modules.Pooling(32, pooling),
        modules.Dense(32, 8),
        modules.Normalize(),
    ]
    prompts = {"prompts": {"query": "the ", "document": "a "}, "default_prompt_name": "query"}
    (judge := SentenceTransformer(modules=stack, device="cpu", **prompts)).save(str(folder), create_model_card=False)
    return judge


@pytest.mark.slow
@pytest.mark.parametrize("pooling", ["mean", "cls", "max"])
def test_an_export_gives_the_checkpoints_sentence_vectors(model, tmp_path, pooling):
    judge, export = checkpoint(model(num_hidden_layers=1), tmp_path / "st", pooling), tmp_path / "onnx"
    assert tlkit.export(model=tmp_path / "st", out=export)["check"]["lowest_cosine"] > 0.9999
    np.testing.assert_allclose(
        tlkit.Embedder(export, prompt_name="document").sentences(TEXTS), judge.encode_document(TEXTS), atol=1e-5
    )
    inputs = {name: x.numpy() for name, x in judge.tokenizer(TEXTS, padding=True, return_tensors="pt").items()}
    plain = onnxruntime.InferenceSession(export / "model.onnx").run(["sentence_embedding"], inputs)[0]
    np.testing.assert_allclose(plain, judge.encode(TEXTS, prompt=""), atol=1e-5)
    long, source = ["very good film " * 30], tlkit.Embedder(tmp_path / "st", sentence_pool="model")
    np.testing.assert_allclose(tlkit.Embedder(export).sentences(long), source.sentences(long), atol=1e-5)
    scores = [tlkit.evaluate(model=x, data=tiny.asked(20))["ndcg_at_10"] for x in (export, tmp_path / "st")]
    assert scores[0] == pytest.approx(scores[1])
    if pooling == "mean":
        store = tlkit.extract(model=tmp_path / "st", data=tiny.documents(9), level="passage", out=tmp_path / "store")
        command = [sys.executable, "-c", WITHOUT_TORCH, export, store, tmp_path / "own", *TEXTS]
        vectors, ids = json.loads(subprocess.check_output(command))
        np.testing.assert_allclose(vectors, judge.encode(TEXTS), atol=1e-5)
        assert ids == [hit["_id"] for hit in store.search(TEXTS[0], 3)]


@contextmanager
def serving(**flags):
    settings = inference_settings("serve", flags)
    settings, search = _with_store(settings) if settings.store else (settings, None)
    server = uvicorn.Server(uvicorn.Config(application(Predictor(settings), None, search), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def client(port):
    local = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0, http_client=local)


def test_openais_client_gets_vectors_and_a_store_is_searched(model, tmp_path):
    judge = checkpoint(model(), tmp_path / "st", "mean")
    store = tlkit.extract(
        model=tmp_path / "st", data=tiny.documents(9), level="passage", out=tmp_path / "store", map=False
    )
    with serving(store=store, max_inputs=4) as port, client(port) as own:

        def vectors(texts, **options):
            return [row.embedding for row in own.embeddings.create(model="any", input=texts, **options).data]

        for options in ({}, {"encoding_format": "float"}):
            np.testing.assert_allclose(vectors(TEXTS, **options), judge.encode(TEXTS), atol=1e-5)
        np.testing.assert_allclose(
            vectors(TEXTS[0], dimensions=3),
            judge.encode(TEXTS[:1], truncate_dim=3, normalize_embeddings=True),
            atol=1e-5,
        )
        np.testing.assert_allclose(
            vectors(TEXTS, extra_body={"input_type": "document"}), judge.encode_document(TEXTS), atol=1e-5
        )
        assert own.embeddings.create(model="any", input=TEXTS).usage.total_tokens == 7
        assert [x.id for x in own.models.list()] == ["st"]
        for texts, options, cause in [
            ([[1, 2]], {}, "Token ids"),
            ([], {}, "one or more"),
            ("a", {"dimensions": 9}, "which is 8"),
        ]:
            with pytest.raises(openai.BadRequestError, match=cause):
                vectors(texts, **options)
        assert json.loads(ask(port, {"queries": TEXTS, "k": 2}, "/search")[1]) == store.search(TEXTS, 2)
        assert json.loads(ask(port, {"query": "bank", "method": "bm25"}, "/search")[1]) == store.search(
            "bank", method="bm25"
        )
        for body, status in [
            ({}, 422),
            ({"query": " "}, 422),
            ({"query": "a", "k": "2"}, 400),
            (b"[", 400),
            ({"queries": ["a"] * 5}, 413),
            ({"query": "a", "k": 10**6}, 413),
        ]:
            assert ask(port, body, "/search")[0] == status
        assert "data-searches" in ask(port, None, "/", "GET")[1]


def test_a_classifiers_server_says_how_to_get_vectors(classifier):
    with serving(model=classifier) as port, client(port) as own:
        with pytest.raises(openai.NotFoundError, match="--task embed"):
            own.embeddings.create(model="any", input="a")
        assert "--store" in ask(port, {"query": "a"}, "/search")[1]
