import json
import shutil
import subprocess
import sys

import numpy as np
import peft
import pytest
import torch
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError

THREE = ("bad", "good", "dull")
AUTO = {
    "classify": transformers.AutoModelForSequenceClassification,
    "regress": transformers.AutoModelForSequenceClassification,
    "ner": transformers.AutoModelForTokenClassification,
    "mlm": transformers.AutoModelForMaskedLM,
}
ROWS = {"classify": tiny.reviews(30, labels=THREE), "regress": tiny.rated(30), "ner": tiny.tagged(30)}


def outputs(model, folder):
    with torch.no_grad():
        inputs = transformers.AutoTokenizer.from_pretrained(folder)("Ana left Oslo very good", return_tensors="pt")
        return model.eval()(**inputs)[0]


@pytest.mark.parametrize(
    ("family", "task"),
    [
        *((family, task) for family in tiny.FAMILIES for task in ("classify", "mlm")),
        ("bert", "ner"),
        ("roberta", "regress"),
    ],
)
def test_the_merged_model_and_the_adapter_agree_in_peft_and_in_tlkit(model, tmp_path, family, task):
    rows = ROWS.get(task, ROWS["classify"])
    flags = {"model": model(family), "train": rows, "dev": rows, "out": tmp_path, "lora_rank": 2, "learning_rate": 1e-2}
    run = tlkit.pretrain(**flags, epochs=1) if task == "mlm" else tlkit.finetune(task, **flags, epochs=1)
    merged = AUTO[task].from_pretrained(run.path)
    base = AUTO[task].from_pretrained(model(family), num_labels=merged.config.num_labels)
    for name, tensor in base.base_model.state_dict().items():
        adapted = tensor.ndim == 2 and "embed" not in name
        assert "pooler" in name or torch.equal(tensor, merged.base_model.state_dict()[name]) != adapted, name
    adapted = peft.PeftModel.from_pretrained(base, tmp_path / "adapter")
    torch.testing.assert_close(outputs(adapted, run.path), outputs(merged, run.path), rtol=1e-4, atol=1e-4)
    numbers = {name: value for name, value in run.metrics["dev"].items() if isinstance(value, float)}
    for folder in (tmp_path, tmp_path / "adapter"):
        scores = tlkit.evaluate(model=folder, data=rows)
        assert {name: scores[name] for name in numbers} == pytest.approx(numbers, rel=1e-3)  # ties rank apart


RELOAD = """
import json, sys, torch, tlkit
torch.manual_seed(99)
options = {"device": "cpu", "precision": "fp32", "top_k": 3}
print(json.dumps([tlkit.load(folder, **options).predict(["a film very dull"])[0]["top"] for folder in sys.argv[1:]]))
"""


@pytest.mark.slow
def test_three_classes_reload_in_a_new_process_with_another_seed(model, tmp_path):
    flags = {"train": tiny.reviews(150, labels=THREE), "dev": [{"text": "a film very dull", "label": "dull"}]}
    flags |= {"model": model(), "lora_rank": 4, "learning_rate": 1e-2, "eval_every": 999}
    run = tlkit.finetune("classify", **flags, out=tmp_path / "run")
    (trained,) = tiny.read_jsonl(run.path / "predictions/dev.jsonl")
    printed = subprocess.check_output([sys.executable, "-c", RELOAD, run, run.path / "adapter"], cwd=tmp_path)
    for top in json.loads(printed):
        assert sorted(entry["label"] for entry in top) == sorted(THREE)
        assert top[0] == {"label": "dull", "score": pytest.approx(trained["score"], rel=1e-4)}
    assert str(tmp_path.parent) not in (run.path / "adapter/adapter_config.json").read_text()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_fast_path_gives_the_adapters_the_ordinary_gradient(model, family):
    (loss, gradient), (plain_loss, plain) = (
        parts.step(model(family), "ner", lora_rank=2, fast=x) for x in (True, False)
    )
    assert loss == pytest.approx(plain_loss, rel=1e-5) and parts.distance(gradient, plain) < 1e-5


def foreign(base, folder, auto, task_type, labels=3, **options):
    """An adapter as peft alone writes it, and the model that it makes."""
    config = peft.LoraConfig(task_type=task_type, target_modules=["query", "value"], init_lora_weights=False, **options)
    adapted = peft.get_peft_model(auto.from_pretrained(base, num_labels=labels), config)
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"use_dora": True}, {"bias": "all"}])
def test_an_adapter_from_elsewhere_predicts_extracts_and_trains_on(model, tmp_path, options):
    adapted = foreign(model("roberta"), tmp_path / "theirs", AUTO["classify"], "SEQ_CLS", **options)
    expected = outputs(adapted, model("roberta"))[0].softmax(0)
    (found,) = tlkit.load(tmp_path / "theirs").predict(["Ana left Oslo very good"])
    assert (found["label"], found["score"]) == (
        f"LABEL_{expected.argmax()}",
        pytest.approx(expected.max().item(), rel=1e-4),
    )
    vectors = tlkit.Embedder(tmp_path / "theirs", layers="-1").tokens(["Ana left Oslo very good"])[0]
    np.testing.assert_allclose(vectors, outputs(adapted.roberta, model("roberta"))[0, 1:-1], atol=1e-4)
    run = tlkit.finetune(
        "ner", model=tmp_path / "theirs", train=tiny.tagged(30), out=tmp_path / "ner", freeze_layers="all"
    )
    name = "roberta.encoder.layer.0.attention.self.query.weight"
    torch.testing.assert_close(parts.tensors(run)[name], adapted.merge_and_unload().state_dict()[name])


def test_an_adapter_of_a_bare_encoder_gives_its_features(model, tmp_path):
    adapted = foreign(model(), tmp_path, transformers.AutoModel, "FEATURE_EXTRACTION")
    vectors = tlkit.Embedder(tmp_path, layers="-1").tokens(["Ana left Oslo very good"])[0]
    np.testing.assert_allclose(vectors, outputs(adapted, model())[0, 1:-1], atol=1e-4)


def test_an_adapter_that_would_give_wrong_results_is_refused(model, tmp_path):
    base = shutil.copytree(model("roberta"), tmp_path / "base")
    foreign(base, tmp_path / "headless", AUTO["classify"], None)
    with pytest.raises(TlkitError, match=r"lacks weights .*classifier"):
        tlkit.load(tmp_path / "headless")
    foreign(base, tmp_path / "both", AUTO["classify"], "SEQ_CLS").merge_and_unload().save_pretrained(tmp_path / "both")
    with pytest.raises(TlkitError, match="both a whole model and an adapter"):
        tlkit.load(tmp_path / "both")
    foreign(base, tmp_path / "a", AUTO["classify"], "SEQ_CLS")
    for other, message in (({"num_hidden_layers": 5}, "it lacks"), ({"hidden_size": 16}, "differ in shape")):
        shutil.copytree(model("roberta", **other), base, dirs_exist_ok=True)
        with pytest.raises(TlkitError, match=f"does not fit .*{message}"):
            tlkit.load(tmp_path / "a")
    shutil.rmtree(base)
    with pytest.raises(TlkitError, match="which is not there"):
        tlkit.load(tmp_path / "a")
