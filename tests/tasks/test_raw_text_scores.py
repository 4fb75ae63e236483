"""On raw text, entities are scored as `predict` gives them, by their characters."""

import random

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tagging.tags import spans


def raw_rows(count, seed):
    """Names are joined by hyphens, and some have an ending that is not part of them."""
    chosen, rows = random.Random(seed), []
    for row in tiny.tagged(count, seed):
        text, marked = "", []
        for word, tag in zip(row["tokens"], row["ner_tags"], strict=True):
            text += chosen.choice([" ", " ", "-", ". "]) if text else ""
            marked += [[len(text), len(text) + len(word), tag[2:]]] * (tag != "O")
            text += word + "s" * (chosen.random() < 0.1)
        rows.append({"text": text, "label": marked})
    return rows


def span_f1(run, rows):
    predictions = tlkit.load(run).predict([row["text"] for row in rows])
    found = {(at, x["start"], x["end"], x["label"]) for at, row in enumerate(predictions) for x in row["entities"]}
    gold = {(at, *span) for at, row in enumerate(rows) for span in row["label"]}
    return 2 * len(found & gold) / (len(found) + len(gold))


@pytest.mark.slow
@pytest.mark.parametrize("hyphens", [False, True])
@pytest.mark.parametrize("job", ["finetune", "probe"])
def test_every_score_is_that_of_predicts_entities(model, tagger, tmp_path, job, hyphens):
    dash = {"tokens": ["we", "-", "met"], "ner_tags": ["O"] * 3}
    gold, train = raw_rows(40, 1), tiny.tagged(120) + [dash] * hyphens
    flags = {"learning_rate": 5e-3} if job == "finetune" else {"features": "0", "learning_rate": 0.05}
    run = getattr(tlkit, job)(
        "ner", model=model(), train=train, dev=gold, test=gold, out=tmp_path / "run", epochs=5, **flags
    )
    expected = span_f1(run, gold)
    assert 0.2 < expected < 1
    scores = [run.metrics["dev"], run.metrics["test"], tlkit.evaluate(model=run, data=gold, out=tmp_path / "a")]
    assert [x["f1"] for x in scores] == pytest.approx([expected] * 3)
    tlkit.evaluate(model=tagger, data=gold, out=tmp_path / "b")
    means = [system["mean"] for system in tlkit.compare(tmp_path / "a", tmp_path / "b")["systems"]]
    assert means == pytest.approx([expected, span_f1(tagger, gold)])


def entities(rows, **columns):
    reader = Reader(kinds.ENTITIES)
    reader = Reader(kinds.ENTITIES, columns=type(reader.columns)(**columns))
    return [" ".join(x.words[a:b]) for x in reader.read(rows, labels=True) for _, a, b in spans(x.label)]


@pytest.mark.parametrize("wide", [1, 2])
def test_spans_after_emoji_are_read_in_the_units_that_fit_the_file(wide):
    rows = [
        {
            "text": "🎉🎉 We met Mira in Oslo at noon",
            "label": [[8 + 2 * wide, 12 + 2 * wide, "PER"], [16 + 2 * wide, 20 + 2 * wide, "LOC"]],
        },
        {"text": "🔥🔥🔥🔥🔥 Lima gets warm now", "label": [[1 + 5 * wide, 5 + 5 * wide, "LOC"]]},
    ]
    assert entities(rows) == ["Mira", "Oslo", "Lima"]


def test_where_both_units_fit_the_flag_settles_it():
    rows = [{"text": "🔥🔥🔥🔥🔥 Lima gets warm now", "label": [[11, 15, "LOC"]]}]
    with pytest.raises(TlkitError, match=r"--offsets code-points .* --offsets utf-16"):
        entities(rows)
    assert (entities(rows, offsets="utf-16"), entities(rows, offsets="code-points")) == (["Lima"], ["gets"])
