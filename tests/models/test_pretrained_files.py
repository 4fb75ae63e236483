"""Other people's checkpoints, as they are really shipped."""

import io
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import save_file

import tlkit
from tests import parts, tiny
from tests.parts import bare
from tlkit import TlkitError
from tlkit.data.tagging.spellings import usual_spelling
from tlkit.models.pretrained import PretrainedModel


@pytest.fixture
def folder(model, tmp_path):
    return Path(shutil.copytree(model(), tmp_path / "model"))


def change_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({name: x for name, x in config.items() if x is not None}))


def leave_vocabulary_alone(folder, change=str):
    vocabulary = transformers.AutoTokenizer.from_pretrained(folder).get_vocab()
    tokens = [token if token.startswith("[") else change(token) for token in sorted(vocabulary, key=vocabulary.get)]
    (folder / "vocab.txt").write_text("\n".join(dict.fromkeys(tokens)) + "\n")
    for path in folder.glob("tokenizer*"):
        path.unlink()


def test_transposed_matrices_train_as_any_others(model, folder, tmp_path):
    tensors = {name: x.T.contiguous().T if x.ndim == 2 else x for name, x in parts.tensors(folder).items()}
    (folder / "model.safetensors").unlink()
    torch.save(tensors, folder / "pytorch_model.bin")
    flags = {"train": tiny.reviews(30), "max_steps": 3, "learning_rate": 1e-3, "save_every": 1}
    runs = [
        tlkit.finetune("classify", model=x, out=tmp_path / str(at), **flags) for at, x in enumerate((folder, model()))
    ]
    assert parts.weights(runs[0]).equal(parts.weights(runs[1]))


@pytest.mark.parametrize(("change", "expected"), [(str, ["Ana", "left"]), (str.lower, ["ana", "left"])])
def test_the_vocabulary_decides_the_case_where_nothing_else_does(folder, tmp_path, capsys, change, expected):
    leave_vocabulary_alone(folder, change)
    run = tlkit.finetune("classify", model=folder, train=tiny.reviews(20), out=tmp_path / "run", max_steps=1)
    assert ("Keeping the case" in capsys.readouterr().err) == (change is str)
    assert transformers.AutoTokenizer.from_pretrained(run.path).tokenize("Ana left") == expected


def test_a_setting_of_the_case_is_followed(folder):
    leave_vocabulary_alone(folder)
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert PretrainedModel(str(folder)).tokenizer.tokenize("WE") == ["we"]


@pytest.mark.parametrize("architectures", [None, ["BertForMaskedLM"]])
def test_a_config_with_no_model_type_is_bert(model, folder, architectures):
    leave_vocabulary_alone(folder)
    change_config(folder, model_type=None, architectures=architectures)
    assert (tlkit.Embedder(folder).sentences(["Ana left"]) == tlkit.Embedder(model()).sentences(["Ana left"])).all()


def test_a_sentencepiece_file_is_a_tokenizer(model, tmp_path):
    folder, file = Path(shutil.copytree(model("albert"), tmp_path / "model")), io.BytesIO()
    options = {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "control_symbols": "[CLS],[SEP],[MASK]"}
    texts = (row["text"] for row in tiny.reviews(99))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=texts, model_writer=file, vocab_size=36, hard_vocab_limit=False, minloglevel=2, **options
    )
    for path in folder.glob("tokenizer*"):
        path.unlink()
    (folder / "spiece.model").write_bytes(file.getvalue())
    expected = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue()).encode("the film was good")
    assert PretrainedModel(str(folder)).tokens(None).texts(["the film was good"])[0].tolist() == expected


def test_more_tokens_than_embeddings_get_a_message(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["covid"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(TlkitError, match=rf"has {len(tokenizer)} tokens, and the model has embeddings for"):
        tlkit.Embedder(folder)


def test_a_missing_package_gets_one_message(folder, monkeypatch):
    def failing(*arguments, **options):
        raise ImportError("You need to install fugashi to use MecabTokenizer.")

    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", failing)
    with pytest.raises(TlkitError, match=r"needs a package that is not installed.*fugashi"):
        tlkit.Embedder(folder)


def test_new_weights_are_named(model, tmp_path, capsys):
    tlkit.finetune("classify", model=model(), train=tiny.reviews(20), out=tmp_path, max_steps=1)
    assert 'does not hold: "bert.pooler.dense", "classifier".' in capsys.readouterr().err


def test_debertas_head_is_read_under_the_names_that_its_checkpoints_use(model, tmp_path, capsys):
    folder = Path(shutil.copytree(model("deberta-v2"), tmp_path / "model"))
    tensors = parts.tensors(folder)
    tensors["cls.predictions.bias"] = torch.linspace(-1, 1, len(tensors["cls.predictions.bias"]))
    save_file(tensors, folder / "model.safetensors")
    expected = tlkit.evaluate(model=folder, data=tiny.reviews(20))

    def stored(name):
        return name.replace("transform.", "").replace("cls.predictions.", "lm_predictions.lm_head.")

    save_file({stored(name): x.clone() for name, x in tensors.items()}, tmp_path / "renamed")
    (tmp_path / "renamed").replace(folder / "model.safetensors")
    run = tlkit.pretrain(
        model=folder, train=tiny.reviews(20, 1), dev=tiny.reviews(20), out=tmp_path / "run", max_steps=1
    )
    assert run.metrics["before"] == bare(expected) and "New weights" not in capsys.readouterr().err


def test_a_new_head_is_trained_alone_first_and_a_stopped_run_goes_on_after_it(model, tmp_path):
    flags = {"model": model("electra"), "train": tiny.reviews(60), "max_steps": 4, "learning_rate": 3e-3}
    with parts.recording() as steps:
        whole = tlkit.pretrain(**flags, out=tmp_path / "whole")
    assert [any("encoder" in name for name in step["trained"]) for step in steps] == [False] * 4 + [True] * 4
    with parts.stopping(7):
        tlkit.pretrain(**flags, out=tmp_path / "stopped")
    assert parts.weights(tlkit.pretrain(**flags, out=tmp_path / "stopped")).equal(parts.weights(whole))


USUAL = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
SPELLINGS = [
    ["O", "B_PER", "I_PER", "B_LOC", "I_LOC"],
    ["O", "PER-B", "PER-I", "LOC-B", "LOC-I"],
    ["0", "B-PER", "M-PER", "B-LOC", "M-LOC"],
    ["o", "b-PER", "i-PER", "b-LOC", "i-LOC"],
    ["0", "PER_B", "PER_M", "LOC_B", "LOC_M"],
]


@pytest.mark.parametrize("labels", SPELLINGS)
def test_tags_in_any_usual_spelling_are_read_as_iob2(model, labels):
    usual, other = (model("bert", "AutoModelForTokenClassification", tuple(x)) for x in (USUAL, labels))
    texts = ["Ana left Oslo then we met Omar in Lima today"]
    assert tlkit.load(other).predict(texts) == tlkit.load(usual).predict(texts)
    assert tlkit.load(other, label_map={labels[1]: "B-NAME"}).labels[:3] == ["O", "B-NAME", "I-PER"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["[PAD]", "O", "B-X", "E-X", "W-X", "X", "[CLS]"], ["O", "O", "B-X", "E-X", "S-X", "O", "O"]),
        (["B", "I", "O"], ["B-ENTITY", "I-ENTITY", "O"]),
        (["NOUN", "X", "VERB", "B-SIDE"], None),
        (["0", ".", ",", "?"], None),
        (["O", "PER", "LOC"], None),
    ],
)
def test_only_a_set_of_entity_tags_is_respelled(labels, expected):
    assert usual_spelling(labels) == (expected or labels)


def test_a_predictor_that_has_been_used_pickles(tagger):
    predictor = tlkit.load(tagger, label_map={"PER": "NAME"})
    expected = predictor.predict(["Ana left"])
    assert pickle.loads(pickle.dumps(predictor)).predict(["Ana left"]) == expected


def test_the_default_layers_are_those_that_a_shallow_model_has(model, tmp_path):
    shallow = model(num_hidden_layers=2)
    assert tlkit.extract(model=shallow, data=tiny.reviews(2), out=tmp_path).meta["layers"] == [1, 2]
    assert tlkit.Embedder(**tlkit.Embedder(shallow).get_params()).layers == [1, 2]


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_weights_get_the_permissions_of_other_files(model, tmp_path):
    flags = {"model": model(), "train": tiny.tagged(30), "lora_rank": 2}
    tlkit.finetune("ner", **flags, out=tmp_path / "run", max_steps=1)
    tlkit.probe("ner", model=model(), train=flags["train"], features="last", epochs=1, out=tmp_path / "probe")
    with parts.stopping(2):
        tlkit.finetune("ner", **flags, out=tmp_path / "stopped")
    modes = {path.stat().st_mode for path in tmp_path.rglob("*.safetensors")}
    assert modes == {(tmp_path / "run/config.json").stat().st_mode}
