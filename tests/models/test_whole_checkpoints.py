"""Every trained tensor, tokenizer step and setting of a checkpoint is used, or prediction is refused by name."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from tokenizers import normalizers, pre_tokenizers, processors

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.engine import devices
from tlkit.models.pretrained import PretrainedModel

CLASSIFIER, TEXTS = "AutoModelForSequenceClassification", ["we met Ana", "very good film"]
STARS = ("1 star", "2 stars", "3 stars", "4 stars", "5 stars")


def edited(source, folder, **entries):
    """A copy of a checkpoint with other entries in its config."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | entries))
    return Path(folder)


def with_tensors(source, folder, **tensors):
    path = edited(source, folder) / "model.safetensors"
    save_file(load_file(Path(source, "model.safetensors")) | tensors, path, {"format": "pt"})
    return path.parent


def logits(folder, texts=TEXTS):
    network = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    return network(
        **transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    ).logits.detach()


@pytest.mark.parametrize("family", [*tiny.FAMILIES, *tiny.OTHER_FAMILIES, *tiny.WRITERS])
@settings(max_examples=4)
@given(st.from_regex(r"[a-z]{3,8}_x\.(weight|transitions)", fullmatch=True), st.data())
def test_one_more_trained_tensor_anywhere_is_refused_by_name(model, family, name, data):
    source = model(family) if family in tiny.WRITERS else model(family, CLASSIFIER, ("bad", "good"))
    modules = {
        key.rsplit(".", depth)[0] + "." for key in load_file(Path(source, "model.safetensors")) for depth in (1, 2)
    }
    name = data.draw(st.sampled_from(["", *sorted(modules)])) + name
    with tempfile.TemporaryDirectory() as folder, pytest.raises(TlkitError, match=name.rsplit(".", 2)[-2]):
        tlkit.load(with_tensors(source, folder, **{name: torch.ones(3)}))


def test_a_crf_is_refused_for_every_prediction_and_named_in_training(model, tmp_path, capsys):
    source = model("bert", "AutoModelForTokenClassification", ("O", "B-PER", "I-PER"))
    folder = with_tensors(source, tmp_path / "crf", **{"crf.transitions": torch.ones(3, 3)})
    for job, flags in (
        (tlkit.predict, {"text": "a"}),
        (tlkit.evaluate, {"data": tiny.tagged(3)}),
        (tlkit.export, {"out": tmp_path / "x"}),
    ):
        with pytest.raises(TlkitError, match=r"crf\.transitions"):
            job(model=folder, **flags)
    assert tlkit.Embedder(folder).sentences(TEXTS).shape == (2, 128)
    tlkit.load(tlkit.finetune("ner", model=folder, train=tiny.tagged(20), max_steps=1, out=tmp_path / "run"))
    assert '"crf.transitions". They are left out' in capsys.readouterr().err


def test_what_pretraining_left_is_no_obstacle_and_an_unread_layer_is(model, tmp_path):
    source = model("bert", "AutoModelForTokenClassification", ("O", "B-PER", "I-PER"))
    names = ("bert.pooler.dense.weight", "cls.predictions.transform.dense.bias", "bert.embeddings.position_ids")
    assert tlkit.load(with_tensors(source, tmp_path / "a", **{name: torch.ones(2) for name in names})).labels[0] == "O"
    with pytest.raises(TlkitError, match=r"layer\.3"):
        tlkit.Embedder(edited(source, tmp_path / "b", num_hidden_layers=3))


def test_joined_classes_have_the_sum_of_their_probabilities_and_teach_it(model, tmp_path):
    stars, names = model("bert", CLASSIFIER, STARS), dict(zip(STARS, ["bad"] * 3 + ["good"] * 2, strict=True))
    expected = logits(stars).softmax(-1)[:, :3].sum(1).tolist()
    predictions = tlkit.load(stars, label_map=names, top_k=5).predict(TEXTS)
    assert [{x["label"]: x["score"] for x in row["top"]} for row in predictions] == [
        pytest.approx({"bad": x, "good": 1 - x}, abs=1e-5) for x in expected
    ]
    targets, loss = [], tlkit.tasks.Classify.loss
    flags = {"teacher": stars, "teacher_label_map": names, "unlabelled": [{"text": TEXTS[0]}], "max_steps": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tlkit.tasks.Classify, "loss", lambda *given: targets.append(given[2]) or loss(*given))
        tlkit.finetune("classify", model=model(), train=tiny.reviews(4), dev="none", **flags, out=tmp_path)
    assert pytest.approx(expected[0], abs=1e-5) in torch.cat(targets).tolist()[::2]


def test_joined_labels_of_a_multi_label_model_are_listed_once(model):
    source = model("bert", CLASSIFIER, ("a", "b", "c"), problem_type="multi_label_classification")
    (found,), (a, b, c) = tlkit.load(source, label_map={"b": "a"}).predict(TEXTS[:1]), logits(source)[0].sigmoid()
    assert found["scores"] == pytest.approx({"a": max(a, b).item(), "c": c.item()}, abs=1e-5)


def with_tokenizer_steps(source, folder, **steps):
    backend = tokenizers.Tokenizer.from_file(str(path := edited(source, folder) / "tokenizer.json"))
    for name, step in steps.items():
        setattr(backend, name, step)
    backend.save(str(path))
    return backend


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("step", [normalizers.Lowercase(), normalizers.Replace("WE", "we")])
def test_the_steps_of_tokenizer_json_are_followed_and_saved(model, tmp_path, family, step):
    backend, text = with_tokenizer_steps(model(family), tmp_path / "base", normalizer=step), "WE MET Ana"
    expected = backend.encode(text).ids
    assert PretrainedModel(str(tmp_path / "base")).tokenizer(text)["input_ids"] == expected
    run = tlkit.finetune("classify", model=tmp_path / "base", train=tiny.reviews(8), max_steps=1, out=tmp_path / "run")
    for tokenizer in (transformers.AutoTokenizer.from_pretrained(run.path), PretrainedModel(str(run.path)).tokenizer):
        assert tokenizer(text)["input_ids"] == expected


@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_a_pipeline_strips_a_text_as_tlkit_does_and_split_words_keep_their_space(model, tmp_path, family):
    run = tlkit.finetune("classify", model=model(family), train=tiny.reviews(8), max_steps=1, out=tmp_path)
    texts, pipeline = ["very good ", " the film\n"], transformers.pipeline("text-classification", model=str(run.path))
    assert [x["score"] for x in pipeline(texts)] == pytest.approx(
        [x["score"] for x in tlkit.load(run).predict(texts)], abs=1e-5
    )
    before, after = (
        PretrainedModel(str(x)).tokens(None).words([["we", "met"]])[0].ids for x in (model(family), run.path)
    )
    assert before.tolist() == after.tolist()


def test_offsets_keep_the_first_letter_of_a_word(model, tmp_path):
    steps = [pre_tokenizers.Whitespace(), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    trimming = processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1), trim_offsets=True, add_prefix_space=True)
    source = model("modernbert", "AutoModelForQuestionAnswering")
    with_tokenizer_steps(source, tmp_path, pre_tokenizer=pre_tokenizers.Sequence(steps), post_processor=trimming)
    (found,) = tlkit.load(tmp_path, top_k=6, max_answer_tokens=1).predict([("we met", "Ana left Oslo")])
    assert {x["answer"] for x in found["top"]} == {"Ana", "left", "Oslo"}


@pytest.mark.parametrize(
    "entry",
    [
        {"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Sigmoid"}},
        {"sbert_ce_default_activation_function": "torch.nn.modules.activation.Sigmoid"},
    ],
)
def test_one_logit_gets_the_sigmoid_that_its_config_names_until_it_is_trained_anew(model, tmp_path, entry):
    folder = edited(model("bert", CLASSIFIER, ("LABEL_0",)), tmp_path / "base", **entry)
    assert [x["score"] for x in tlkit.load(folder).predict(TEXTS)] == pytest.approx(
        logits(folder)[:, 0].sigmoid(), abs=1e-5
    )
    run = tlkit.finetune("regress", model=folder, train=tiny.rated(20), max_steps=1, out=tmp_path / "run")
    assert not entry.keys() & json.loads((run.path / "config.json").read_text()).keys()


def test_a_multi_label_architecture_gives_sigmoids(model, tmp_path):
    source = model("bert", CLASSIFIER, ("a", "b", "c"))
    (found,) = tlkit.load(edited(source, tmp_path, architectures=["BertForMultiLabelSequenceClassification"])).predict(
        TEXTS[:1]
    )
    assert list(found["scores"].values()) == pytest.approx(logits(source)[0].sigmoid(), abs=1e-5)


def test_labels_that_count_from_one_or_are_a_list_open_and_a_gap_is_named(model, tmp_path):
    source = model("bert", CLASSIFIER, ("a", "b", "c"))
    for labels in ({"1": "a", "2": "b", "3": "c"}, ["a", "b", "c"]):
        assert tlkit.load(edited(source, tmp_path, id2label=labels)).predict(TEXTS) == tlkit.load(source).predict(TEXTS)
    with pytest.raises(TlkitError, match="id2label"):
        tlkit.load(edited(source, tmp_path, id2label={"0": "a", "2": "b", "5": "c"}))


def test_someone_elses_model_can_say_that_there_is_no_answer(model, tmp_path):
    source, question = model("bert", "AutoModelForQuestionAnswering", num_hidden_layers=0), [("we met", "Ana left")]
    tensors = load_file(Path(source, "model.safetensors"))
    tensors["bert.embeddings.word_embeddings.weight"][2, 0] = 100  # [CLS] stands out, and both outputs look for it.
    tensors["qa_outputs.weight"][:, 0] = 3
    folder = with_tensors(source, tmp_path, **tensors)
    assert tlkit.load(folder).predict(question)[0]["answer"] == ""
    assert tlkit.load(folder, no_answer_threshold=1000).predict(question)[0]["answer"]


def test_a_writers_lengths_follow_the_data_and_the_model(model, tmp_path):
    folder = edited(model("bart", max_position_embeddings=1024), tmp_path / "base")
    generation = json.loads((folder / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(json.dumps(generation | {"min_length": 56}))
    flags = {"train": tiny.rewrites(40), "dev": tiny.rewrites(6, 1), "learning_rate": 1e-2, "max_steps": 40}
    run = tlkit.finetune("seq2seq", model=folder, **flags, eval_every=40, out=tmp_path / "run")
    assert (
        run.metrics["dev"]["unfinished"] == 0 and not transformers.GenerationConfig.from_pretrained(run.path).min_length
    )
    for opened in (run, folder):
        assert "truncated" not in tlkit.load(opened, max_new_tokens=2).predict(["we met " * 400])[0]


def test_a_real_layer_of_a_few_shot_run_is_renewed(model, tmp_path):
    flags = {"train": tiny.reviews(20), "dev": tiny.reviews(10, 1), "max_steps": 1, "learning_rate": 1e-9}
    first = tlkit.finetune("classify", model=model(), few_shot=True, **flags, out=tmp_path / "first")
    second = tlkit.finetune("classify", model=first, reinit_layers=1, **flags, out=tmp_path / "second")
    before, after = parts.tensors(first), parts.tensors(second)
    changed = {
        name.split(".")[3]
        for name in before
        if "bert" in name and not torch.allclose(before[name], after[name], atol=1e-6)
    }
    assert changed == {"3"}


def test_few_shot_on_mpnet_takes_the_mean_in_tlkit_and_in_transformers(tmp_path):
    words = tiny.tokenizer("bert")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    network = transformers.MPNetModel(transformers.MPNetConfig(vocab_size=len(words), initializer_range=0.5, **sizes))
    network.encoder.relative_attention_bias.weight.data.normal_(std=3)
    network.save_pretrained(tmp_path / "base"), words.save_pretrained(tmp_path / "base")
    run = tlkit.finetune(
        "classify", model=tmp_path / "base", train=tiny.reviews(20), few_shot=True, max_steps=2, out=tmp_path / "run"
    )
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(run.path).eval()
    output = stock(**words(TEXTS[1], return_tensors="pt", return_token_type_ids=False), output_hidden_states=True)
    mean = torch.nn.functional.layer_norm(output.hidden_states[-2].mean(1), (32,))
    torch.testing.assert_close(output.hidden_states[-1][:, 0], mean, atol=1e-2, rtol=0)
    assert tlkit.load(run).predict(TEXTS[1:])[0]["score"] == pytest.approx(
        output.logits.softmax(-1).max().item(), abs=1e-4
    )


def test_modernberts_vectors_are_in_fp32_by_default(model, monkeypatch):
    monkeypatch.setattr(devices, "has_native_bf16", lambda device: True)
    both = [model(), model("modernbert")]
    assert [tlkit.Embedder(x).runtime.precision for x in (*both, both)] == ["bf16", "fp32", "fp32"]
    exact = tlkit.Embedder(both[1], precision="fp32").sentences(TEXTS)
    np.testing.assert_array_equal(tlkit.Embedder(both[1]).sentences(TEXTS), exact)
