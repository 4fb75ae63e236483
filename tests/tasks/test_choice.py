import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError

AUTO = "AutoModelForMultipleChoice"


def plain_logits(folder, rows):
    tokenizer, plain = (
        transformers.AutoTokenizer.from_pretrained(folder),
        getattr(transformers, AUTO).from_pretrained(folder),
    )
    for row in rows:
        inputs = tokenizer([row["context"]] * len(row["choices"]), row["choices"], padding=True, return_tensors="pt")
        yield plain(**{name: tensor[None] for name, tensor in inputs.items()}).logits[0].detach()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_scores_and_loss_are_those_of_plain_transformers(model, family):
    folder, rows = model(family, AUTO), parts.ROWS["choice"]
    logits = list(plain_logits(folder, rows))
    for found, expected in zip(tlkit.load(folder).predict(rows), logits, strict=True):
        assert found["scores"] == pytest.approx(expected.softmax(0).tolist(), abs=1e-5)
        assert found["choice"] == found["choices"][expected.argmax()]
    losses = [
        torch.nn.functional.cross_entropy(x, torch.tensor(row["label"])) for x, row in zip(logits, rows, strict=True)
    ]
    loss = parts.step(folder, "choice")[0]
    assert loss == pytest.approx(np.mean(losses), rel=1e-5)


@pytest.mark.slow
def test_it_learns_and_takes_a_number_of_choices_that_it_never_saw(model, tmp_path):
    data = {"train": tiny.choices(96), "dev": tiny.choices(20, seed=1)}
    run = tlkit.finetune("choice", model=model(), **data, out=tmp_path, learning_rate=3e-3)
    assert run.metrics["dev"]["accuracy"] == 1
    (found,) = tlkit.predict(model=run, text="the film", choices=[*["a bad"] * 6, "a good"])
    assert (found["label"], found["choice"]) == (6, "a good")
    with pytest.raises(TlkitError, match="has no choices"):
        tlkit.predict(model=run, text="the film")


def test_choices_still_differ_after_a_long_question_is_cut(model, capsys):
    predictor = tlkit.load(model("bert", AUTO), max_length=12)
    (found,) = predictor.predict([("the film " * 20, "we met " * 20, ["Ana", "Omar"])])
    assert found["scores"][0] != found["scores"][1] and "1 of 1 rows" in capsys.readouterr().err
