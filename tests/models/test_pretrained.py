import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.models.pretrained import PretrainedModel


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "no tokenizer files"),
        (lambda folder: (folder / "model.safetensors").unlink(), "Can't open the model"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Can't open the model"),
        (lambda folder: (folder / "tlkit.json").write_text('{"format_version": 99}'), "Upgrade tlkit"),
    ],
)
def test_a_damaged_folder_gets_a_message(classifier, tmp_path, damage, message):
    damage(shutil.copytree(classifier, tmp_path / "run"))
    with pytest.raises(TlkitError, match=message):
        tlkit.load(tmp_path / "run")


def test_a_head_without_weights_never_predicts(model, tmp_path):
    config = Path(shutil.copytree(model(), tmp_path / "model"), "config.json")
    config.write_text(config.read_text().replace("ForMaskedLM", "ForSequenceClassification"))
    with pytest.raises(TlkitError, match="lacks weights"):
        tlkit.load(config.parent)


@pytest.mark.parametrize("family", ["electra", "albert"])
def test_other_encoders_work_through_the_auto_classes(tmp_path, family):
    tokenizer, sizes = tiny.tokenizer("bert"), {"hidden_size": 32, "embedding_size": 32, "intermediate_size": 64}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), num_hidden_layers=2, num_attention_heads=2, **sizes
    )
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path / "base")
    tokenizer.save_pretrained(tmp_path / "base")
    adapted = tlkit.pretrain(model=tmp_path / "base", train=tiny.reviews(30), out=tmp_path / "adapted", epochs=1)
    run = tlkit.finetune("ner", model=adapted, train=tiny.tagged(30), out=tmp_path / "ner", epochs=1)
    assert len(tlkit.load(run).predict([["we", "met"]])[0]["tags"]) == 2
    assert np.isfinite(tlkit.Embedder(adapted, layers="all").sentences(["we met"])).all()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_length_limit_comes_from_the_config(model, family):
    assert PretrainedModel(model(family)).length_limit() == 512
