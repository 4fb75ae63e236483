import math
from collections import Counter

import pytest
import sacrebleu
import torch
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.metrics.scores import text_scores
from tlkit.models.sampling import sampler
from tlkit.tasks.table import TASKS

TEXTS = ["the film was very good", "bad", "we met Ana in Lima today then left", "a bank"]


@pytest.fixture(scope="module", params=["t5", "bart"])
def writer(request, model, tmp_path_factory):
    """Trained so little that beams differ, and enough that outputs end."""
    data = {"train": tiny.rewrites(64), "dev": tiny.rewrites(4, seed=1), "out": tmp_path_factory.mktemp("writer")}
    flags = {"prefix": "saw:", "learning_rate": 1e-2, "max_steps": 20, "eval_every": 20}
    return tlkit.finetune(
        "seq2seq", model=model(request.param), **data, **flags, score_before=True, compare_decodings=True
    )


def plain(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer, transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)


def test_training_raises_the_score_and_the_card_sets_decodings_side_by_side(writer):
    assert writer.metrics["dev"]["chrf"] > writer.metrics["before"]["chrf"] + 20
    card = (writer.path / "README.md").read_text()
    assert all(text in card for text in ("| dev_greedy |", "| dev_beam |", "| dev_nucleus |", "tok:13a"))


@pytest.mark.parametrize(("beams", "count"), [(1, 1), (3, 1), (3, 3)])
def test_outputs_are_those_of_plain_generate(writer, beams, count):
    tokenizer, model = plain(writer.path)
    options = {"num_beams": beams, "num_return_sequences": count, "max_new_tokens": 12}
    found = tlkit.load(writer, beams=beams, n_best=count, max_new_tokens=12).predict(TEXTS)
    for text, prediction in zip(TEXTS, found, strict=True):
        inputs = tokenizer(f"saw: {text}", return_tensors="pt")
        expected = model.generate(**inputs, **options, output_scores=True, return_dict_in_generate=True)
        outputs = [x.strip() for x in tokenizer.batch_decode(expected.sequences, skip_special_tokens=True)]
        assert [x["output"] for x in prediction["top"]] == outputs
        for ours, theirs in zip(prediction["top"], expected.sequences_scores if beams > 1 else (), strict=False):
            assert not ours["finished"] or math.log(ours["score"]) == pytest.approx(theirs.item(), abs=1e-4)


@pytest.mark.parametrize("flags", [{"beams": 1}, {"temperature": 1.5, "top_k": 3, "n_best": 2}])
def test_a_score_is_the_models_own_probability_however_the_output_was_drawn(writer, flags):
    (tokenizer, model), predictor = plain(writer.path), tlkit.load(writer, **flags)
    generate, outputs = predictor.network.generate, []
    predictor.network.generate = lambda *given, **options: outputs.extend(generate(*given, **options)) or outputs
    (prediction,) = predictor.predict(TEXTS[:1])
    for (ids, _), found in zip(outputs, prediction.get("top", [prediction]), strict=True):
        loss = model(**tokenizer(f"saw: {TEXTS[0]}", return_tensors="pt"), labels=torch.tensor(ids)[None]).loss
        assert found["score"] == pytest.approx(math.exp(-loss.item()), rel=1e-4)


def test_a_score_leaves_out_the_steps_after_its_outputs_end(writer):
    together, alone = ([x["score"] for x in tlkit.load(writer, batch_size=n).predict(TEXTS)] for n in (4, 1))
    assert together == pytest.approx(alone, rel=1e-4)


def test_the_runs_own_decoding_is_not_repeated(writer):
    assert writer.metrics["dev_greedy"] is writer.metrics["dev"] is not writer.metrics["dev_beam"]


def test_samples_depend_on_the_seed_and_not_on_the_batch(writer):
    def samples(texts, **flags):
        found = tlkit.load(writer, **{"temperature": 1.5, "top_p": 0.95, "n_best": 3, **flags}).predict(texts)
        return [[x["output"] for x in prediction["top"]] for prediction in found]

    together = samples(TEXTS)
    assert together == samples(TEXTS[::-1], batch_size=1)[::-1] != samples(TEXTS, seed=2)
    assert any(len(set(outputs)) > 1 for outputs in together)
    assert samples(TEXTS, top_k=1) == [[x["output"]] * 3 for x in tlkit.load(writer).predict(TEXTS)]


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ((1.0, None, None), [5, 3, 2]),
        ((0.5, None, None), [25, 9, 4]),
        ((None, 2, None), [5, 3, 0]),
        ((None, None, 0.7), [5, 3, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_should_be(options, shares):
    scores = torch.tensor([[0.5, 0.3, 0.2]]).log().repeat(4000, 1)
    drawn = Counter(sampler([[row] for row in range(4000)], *options)(torch.zeros(4000, 1), scores).argmax(1).tolist())
    assert [drawn[token] / 4000 for token in range(3)] == pytest.approx([x / sum(shares) for x in shares], abs=0.025)


@pytest.mark.parametrize("family", ["t5", "bart"])
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_the_loss_is_that_of_plain_transformers(model, tmp_path, family, smoothing):
    rows, (tokenizer, expected) = tiny.rewrites(6), plain(model(family))
    with parts.recording() as steps:
        flags = {"max_steps": 1, "dropout": 0, "label_smoothing": smoothing}
        tlkit.finetune("seq2seq", model=model(family), train=rows, dev=rows[:1], out=tmp_path, **flags)
    inputs, targets = (tokenizer([row[x] for row in rows], padding=True, return_tensors="pt") for x in rows[0])
    labels = targets.input_ids.masked_fill(targets.attention_mask == 0, -100)
    logits = expected(**inputs, labels=labels).logits
    loss = torch.nn.functional.cross_entropy(logits.transpose(1, 2), labels, label_smoothing=smoothing)
    assert steps[0]["loss"] == pytest.approx(loss.item(), rel=1e-5)


@pytest.mark.slow
def test_t5_learns_to_write_characters_that_it_lacked(model, tmp_path, capsys):
    rows = [{"source": row["source"], "target": "~{a}<\\b"} for row in tiny.rewrites(16)]
    flags = {"model": model("t5"), "train": rows, "dev": rows[:2], "learning_rate": 1e-2}
    run = tlkit.finetune("seq2seq", **flags, out=tmp_path / "a", max_steps=50, eval_every=50)
    tokenizer, reloaded = plain(run.path)
    output = reloaded.generate(**tokenizer("a good", return_tensors="pt"), max_new_tokens=12)[0]
    assert tokenizer.decode(output, skip_special_tokens=True) == rows[0]["target"]
    assert tlkit.evaluate(model=run, data=rows[:2])["exact_match"] == 1
    tlkit.finetune("seq2seq", **flags, out=tmp_path / "b", max_steps=1, lora_rank=2)
    assert "can neither read nor write" in capsys.readouterr().err


def test_uncased_match_forgives_case_and_spacing_alone():
    found = text_scores(["SELECT a  FROM b;", "SELECT a;", "a", "a"], ["select a from b;", "select a", "a", "b"])
    assert (found["exact_match"], found["uncased_match"]) == (1 / 4, 2 / 4)


def test_scores_are_sacrebleus_also_when_worked_out_from_stored_rows():
    outputs, targets = ["the cat sat on the mat", "Öl  fließt", ""], ["the cat sat on a mat", "Öl fließt", "none"]
    found = text_scores(outputs, targets)
    assert found["bleu"] == sacrebleu.corpus_bleu(outputs, [targets]).score
    assert found["chrf"] == sacrebleu.corpus_chrf(outputs, [targets]).score
    by_hand = {"rouge1": (5 / 6 + 1) / 3, "rouge2": (3 / 5 + 1) / 3, "rouge_l": (5 / 6 + 1) / 3, "exact_match": 1 / 3}
    assert {name: found[name] for name in by_hand} == pytest.approx(by_hand)
    del found["signatures"]
    rows = [{"output": output, "gold": target} for output, target in zip(outputs, targets, strict=True)]
    assert TASKS["seq2seq"].tally(rows).scores() == pytest.approx(found)


def test_an_output_that_reaches_the_limit_is_reported(writer, capsys):
    assert not tlkit.load(writer, max_new_tokens=2).predict(TEXTS[:1])[0]["finished"]
    assert "1 of 1 rows of the input reached" in capsys.readouterr().err


def test_freezing_counts_the_encoders_layers_and_then_the_decoders(model, tmp_path):
    rows = tiny.rewrites(4)
    with parts.recording() as steps:
        tlkit.finetune("seq2seq", model=model("t5"), train=rows, dev=rows, out=tmp_path, max_steps=1, freeze_layers=3)
    assert {name[:15] for name in steps[0]["trained"] if "final" not in name} == {"decoder.block.1"}


@pytest.mark.parametrize(
    ("family", "flags", "message"),
    [
        ("t5", {"beams": 2, "top_p": 0.9}, "Give one kind"),
        ("t5", {"beams": 2, "n_best": 3}, "needs as many --beams"),
        ("t5", {"max_new_tokens": 600}, "can't be more than --max-length"),
        ("bert", {"beams": 2}, "--beams does not apply"),
    ],
)
def test_mistaken_flags_are_named(model, family, flags, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.load(model(family), **flags)


def test_the_wrong_kind_of_model_is_named(model, tmp_path):
    with pytest.raises(TlkitError, match="needs an encoder-decoder"):
        tlkit.finetune("seq2seq", model=model(), train=tiny.rewrites(12), out=tmp_path)
    with pytest.raises(TlkitError, match="is an encoder-decoder"):
        tlkit.finetune("classify", model=model("t5"), train=tiny.reviews(12), out=tmp_path)
