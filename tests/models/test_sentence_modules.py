"""A sentence-transformers checkpoint is followed and kept, with that library as the judge."""

import json
import shutil

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.runs.upload import UPLOADED

TEXTS = ["we met Ana in Oslo", "very good"]
BARELY = {"max_steps": 1, "learning_rate": 1e-9}


def saved(source, folder, *after, before=(), **options):
    torch.manual_seed(0)
    stack = [modules.Transformer(source, max_seq_length=24), *before, modules.Pooling(32, "cls"), *after]
    SentenceTransformer(modules=stack, device="cpu", **options).save(str(folder), create_model_card=False)
    return folder


def assert_same_vectors(folder, expected):
    np.testing.assert_allclose(SentenceTransformer(str(folder), device="cpu").encode(TEXTS), expected, atol=1e-4)
    np.testing.assert_allclose(tlkit.Embedder(folder, sentence_pool="model").sentences(TEXTS), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("after", "options"),
    [
        (lambda: [modules.Dense(32, 32, use_residual=True)], {}),
        (lambda: [modules.Dense(32, 6, False, torch.nn.GELU(), use_residual=True), modules.LayerNorm(6)], {}),
        (lambda: [modules.Dropout(), modules.Normalize()], {"truncate_dim": 5}),
    ],
)
def test_its_modules_are_followed(model, tmp_path, after, options):
    folder = saved(model(), tmp_path, *after(), **options)
    assert_same_vectors(folder, SentenceTransformer(str(folder), device="cpu").encode(TEXTS))


def test_a_dense_layer_before_pooling_is_refused_by_name(model, tmp_path):
    folder = saved(model(), tmp_path, before=[modules.Dense(32, 32, module_input_name="token_embeddings")])
    with pytest.raises(TlkitError, match="Dense module before its pooling"):
        tlkit.Embedder(folder, sentence_pool="model")


@pytest.fixture(scope="module", params=["at the top", "in a folder"])
def checkpoint(request, model, tmp_path_factory):
    prompts = {"prompts": {"query": "the "}, "default_prompt_name": "query"}
    folder = saved(model(), tmp_path_factory.mktemp("sbert"), modules.Dense(32, 6), modules.Normalize(), **prompts)
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    if request.param == "in a folder":
        (folder / "0_Transformer").mkdir()
        for path in [
            x for x in folder.iterdir() if x.is_file() and x.stem not in ("modules", "config_sentence_transformers")
        ]:
            path.rename(folder / "0_Transformer" / path.name)
        first, *others = json.loads((folder / "modules.json").read_text())
        (folder / "modules.json").write_text(json.dumps([first | {"path": "0_Transformer"}, *others]))
    return folder, expected


JOBS = {
    "pretrain": lambda **flags: tlkit.pretrain(train=tiny.reviews(20), **flags),
    "classify": lambda **flags: tlkit.finetune("classify", train=tiny.reviews(20), lora_rank=2, **flags),
    "few-shot": lambda **flags: tlkit.finetune("classify", train=tiny.reviews(20), few_shot=True, **flags),
    "ner": lambda **flags: tlkit.finetune("ner", train=tiny.tagged(20), **flags),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_run_and_its_upload_open_in_that_library_as_the_checkpoint_did(checkpoint, tmp_path, job):
    folder, expected = checkpoint
    run, public = JOBS[job](model=folder, **BARELY, out=tmp_path / "run").path, tmp_path / "public"
    for path in (path for pattern in UPLOADED for path in run.glob(pattern)):
        (public / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, public / path.relative_to(run))
    assert_same_vectors(public, expected)
    assert SentenceTransformer(str(run), device="cpu").max_seq_length == 24 and not list(public.rglob("*.npz"))
