import itertools

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.metrics.texts import answer_scores
from tlkit.metrics.thresholds import best_cutoff
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.qa import Qa

AUTO = "AutoModelForQuestionAnswering"


@pytest.mark.parametrize(
    ("answer", "right", "exact", "f1"),
    [
        ("The  Denver Broncos.", ["denver broncos"], 1, 1),
        ("in the 10th century", ["10th century", "the tenth"], 0, 0.8),
        ("New York New York", ["New York"], 0, 2 / 3),
        ("1,000", ["1000"], 1, 1),
        ("theory", ["ory"], 0, 0),
        ("", [], 1, 1),
        ("Oslo", [], 0, 0),
        ("", ["the", "Oslo"], 0, 0),
    ],
)
def test_scores_follow_squads_rules(answer, right, exact, f1):
    assert answer_scores(answer, right) == pytest.approx({"exact_match": exact, "f1": f1})


@given(st.lists(st.tuples(st.integers(-4, 4), st.integers(-2, 2)), min_size=1, max_size=8))
def test_no_threshold_gains_more_than_the_tuned_one(rows):
    def gain(cutoff):
        return sum(gain for value, gain in rows if value <= cutoff)

    assert gain(best_cutoff(*zip(*rows, strict=True))) == max(map(gain, range(-5, 6)))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_answer_is_the_best_span_of_plain_transformers(model, family):
    folder, rows = model(family, AUTO), tiny.questions(4, longest=12)
    tokenizer, plain = (
        transformers.AutoTokenizer.from_pretrained(folder),
        getattr(transformers, AUTO).from_pretrained(folder),
    )
    for row, found in zip(rows, tlkit.load(folder, top_k=3).predict(rows), strict=True):
        inputs = tokenizer(row["question"], row["context"], return_offsets_mapping=True, return_tensors="pt")
        places, output = inputs.pop("offset_mapping")[0].tolist(), plain(**inputs)
        inside = [at for at, text in enumerate(inputs.sequence_ids()) if text == 1]
        spans = itertools.combinations_with_replacement(inside, 2)
        spans = sorted(spans, key=lambda x: -(output.start_logits[0, x[0]] + output.end_logits[0, x[1]]).item())
        expected = [row["context"][places[first][0] : places[last][1]].strip() for first, last in spans[:3]]
        assert [answer["answer"] for answer in found["top"]] == expected
        assert row["context"][found["start"] : found["end"]] == found["answer"] == expected[0]


def test_the_loss_is_the_mean_cross_entropy_of_start_and_end(model):
    network, task, windows, *_ = parts.set_up(model(), "qa")
    batch = network.collate(windows)
    outputs, expected = network(batch), []
    for window, logits in zip(windows, outputs.split([len(window.positions) for window in windows]), strict=True):
        right = torch.tensor(window.targets.reshape(-1, 3)[:, 1:].argmax(0))
        expected.append(torch.nn.functional.cross_entropy(logits.T, right).item())
    assert parts.step(model(), "qa")[0] == pytest.approx(np.mean(expected), rel=1e-5)
    filled = task.loss(torch.cat([outputs, outputs[:2]]), torch.cat([batch["targets"], torch.zeros(6, dtype=int)]))
    assert filled.sum().item() == pytest.approx(sum(expected), rel=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("answer", ["Oslo", "we met Omar in Lima then left Rome"])
def test_wherever_an_answer_stands_a_window_is_taught_it_and_every_token_is_read(model, family, answer):
    task = Qa(PretrainedModel(model(family)).tokens(16))
    rows = [
        {"question": "a", "context": f" {'the ' * at}{answer}{' the' * (30 - at)}", "answer": answer}
        for at in range(1, 31)
    ]
    examples = list(Reader(kinds.ANSWERS).read(rows, labels=True))
    for windows in task.encode(examples, training=True):
        spans = [(x, *x.positions[x.targets.reshape(-1, 3)[:, 1:].argmax(0)]) for x in windows]
        assert {task.tokens.tokenizer.decode(x.ids[a : b + 1]).strip() for x, a, b in spans if a} == {answer}
    for example, windows in zip(examples, task.encode(examples, training=False), strict=True):
        assert max(len(window.ids) for window in windows) == 16
        assert {at for x in windows for at in x.slots[:, 0]} == set(range(len(task.tokens.texts([example.pair])[0])))


@pytest.mark.slow
def test_it_learns_to_answer_in_long_contexts_and_to_stay_silent(model, tmp_path):
    train, dev = (tiny.questions(count, seed, longest=24, unanswerable=0.3) for seed, count in enumerate((120, 30)))
    run = tlkit.finetune("qa", model=model(), train=train, dev=dev, out=tmp_path, max_length=20, learning_rate=5e-3)
    assert min(run.metrics["dev"][name] for name in ("has_answer_exact_match", "no_answer_accuracy")) > 0.9
    contexts = ["the film " * 60 + "Ingrid left", "the film was dull", ""]
    long, silent, empty = tlkit.load(run).predict([("we met", context) for context in contexts])
    assert (long["answer"], long["start"], long["end"]) == ("Ingrid", 540, 546)
    assert [(x["answer"], x["start"]) for x in (silent, empty)] == [("", None)] * 2 and silent["guess"]["answer"]
    assert tlkit.evaluate(model=run, data=dev, no_answer_threshold=1e6)["no_answer_accuracy"] == 0


def test_mistakes_are_named(model, tmp_path, capsys):
    rows = [*tiny.questions(4), {"question": "a", "context": "Oslo", "answers": ["Lima"]}]
    with pytest.raises(TlkitError, match='row 5: the answer "Lima" is not in its context'):
        tlkit.finetune("qa", model=model(), train=rows, dev=rows[:1], out=tmp_path)
    with pytest.raises(TlkitError, match="needs its context"):
        tlkit.predict(model=model("bert", AUTO), text="Who?")
    with pytest.raises(TlkitError, match=r"is a decoder .* needs an encoder"):
        tlkit.finetune("qa", model=model("gpt2"), train=rows[:4], dev=rows[:1], out=tmp_path)
    run = tlkit.finetune("qa", model=model(), train=rows[:4], dev="none", max_steps=1, out=tmp_path)
    tlkit.evaluate(model=run, data=tiny.questions(6, unanswerable=0.5))
    assert "--no-answer-threshold 0" in capsys.readouterr().err
