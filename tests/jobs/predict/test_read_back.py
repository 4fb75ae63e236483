"""What `predict --out` writes can be read again, and its guesses are never taken for the gold beside them."""

import pandas as pd
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError

TABLES = [".jsonl", ".csv", ".tsv", ".xlsx", ".parquet"]
REVIEWS = [*tiny.reviews(7), {"text": "=very good", "label": "good"}]
TAGGED = [*tiny.tagged(6), *tiny.tagged(1)]
# For each case: the task, its rows, and the column of their gold labels.
CASES = {
    "classes": ("classify", REVIEWS, "label"),
    "classes by another name": (
        "classify",
        [{"text": x["text"], "sentiment": x["label"]} for x in REVIEWS],
        "sentiment",
    ),
    "several": (
        "classify",
        [{"text": x["text"], "labels": [x["label"], "a, b"][: 1 + at % 2]} for at, x in enumerate(REVIEWS)],
        "labels",
    ),
    "numbers": ("regress", tiny.rated(8), "label"),
    "words": ("ner", TAGGED, "ner_tags"),
    "raw text": ("spans", [*tiny.nested(6), {"text": "=Ana\r\nleft Oslo", "spans": []}], "spans"),
    "tags": ("tag", [{"tokens": x["tokens"], "pos_tags": x["ner_tags"]} for x in TAGGED], "pos_tags"),
    "questions": ("qa", tiny.questions(8), "answers"),
    "choices": (
        "choice",
        [{"context": x["context"], "choices": x["choices"], "answer": x["label"]} for x in tiny.choices(8)],
        "answer",
    ),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, model, tmp_path_factory):
    task, rows, column = CASES[request.param]
    flags = {"max_steps": 12, "learning_rate": 2e-2, "dev": "none", "out": tmp_path_factory.mktemp("run")}
    return task, tlkit.finetune(task, model=model(num_hidden_layers=1), train=rows, **flags), rows, column


def floats(scores):
    return {name: pytest.approx(x, abs=1e-4) for name, x in scores.items() if isinstance(x, float | int)}


@pytest.mark.parametrize("ending", TABLES)
def test_the_gold_is_read_where_the_input_had_it(case, tmp_path, ending):
    task, run, rows, column = case
    rows = [row | {"text": row["text"].replace("\r", "")} if "text" in row else row for row in rows]
    if ending == ".parquet" and task == "spans":
        rows = [
            row | {"spans": [dict(zip(("start", "end", "label"), x, strict=True)) for x in row["spans"]]}
            for row in rows
        ]
    out = tlkit.predict(model=run, data=rows, out=tmp_path / f"out{ending}")
    named = {"label_column": column} if (task, ending) == ("tag", ".jsonl") else {}
    assert floats(tlkit.evaluate(model=run, data=out, **named)) == floats(tlkit.evaluate(model=run, data=rows))
    if named:
        with pytest.raises(TlkitError, match='"pos_tags", "tags" could each be'):
            tlkit.evaluate(model=run, data=out)


@pytest.mark.parametrize("ending", TABLES)
def test_guesses_alone_are_read_as_they_were_written(case, tmp_path, ending):
    task, run, rows, column = case
    texts = [{name: cell for name, cell in row.items() if name != column} for row in rows]
    scores = tlkit.evaluate(model=run, data=tlkit.predict(model=run, data=texts, out=tmp_path / f"out{ending}"))
    main = next(name for name in ("accuracy", "exact_match", "f1", "pearson") if name in scores)
    assert scores["examples"] == len(rows) and (scores[main] == pytest.approx(1) or scores.get("entities") == 0), task


def test_guesses_get_a_warning_and_a_column_that_could_be_the_gold_is_asked_about(classifier, tmp_path):
    out = tlkit.predict(model=classifier, data=[{"text": x["text"]} for x in REVIEWS], out=tmp_path / "a.csv")
    assert "guesses" in [x["kind"] for x in tlkit.check("classify", train=out)["warnings"]]
    rows = [{"text": x["text"], "verdict": x["label"]} for x in REVIEWS]
    with pytest.raises(TlkitError, match='"verdict", "label" could each be'):
        tlkit.check("classify", train=tlkit.predict(model=classifier, data=rows, out=tmp_path / "b.csv"))


def test_a_runs_stored_predictions_are_scored_against_their_gold(classifier, tmp_path):
    rows = [row | {"gold": "bad"} for row in tiny.read_jsonl(classifier.path / "predictions/dev.jsonl")]
    assert tlkit.evaluate(model=classifier, data=tiny.write_jsonl(tmp_path / "a.jsonl", rows))["accuracy"] == 0.5


def test_conll_with_gold_beside_guesses_is_never_scored_against_the_guesses(tagger, tmp_path):
    rows = [row | {"ner_tags": [tag.replace("LOC", "PER") for tag in row["ner_tags"]]} for row in tiny.tagged(20, 3)]
    gold = tiny.write_conll(tmp_path / "gold.conll", rows)
    out = tlkit.predict(model=tagger, data=gold, out=tmp_path / "out.conll")
    with pytest.raises(TlkitError, match="--label-column"):
        tlkit.evaluate(model=tagger, data=out)
    assert (
        tlkit.evaluate(model=tagger, data=out, label_column=2)["f1"]
        == tlkit.evaluate(model=tagger, data=gold)["f1"]
        < 0.9
    )


def test_conllu_keeps_its_gold_beside_the_guesses(tagger, tmp_path):
    (tmp_path / "a.conllu").write_text(
        "# newdoc\n1\tAna\t_\tX\t_\t_\t0\t_\t_\tNE=B-LOC\n2\tleft\t_\tX\t_\t_\t0\t_\t_\t_\n"
    )
    out = tlkit.predict(model=tagger, data=tmp_path / "a.conllu", out=tmp_path / "out.conll")
    assert [tlkit.evaluate(model=tagger, data=out, label_column=column)["f1"] for column in (None, 11)] == [0, 1]


@pytest.mark.parametrize("name", ["out.pubtator", "brat", "out.conll"])
def test_the_formats_of_entities_are_read_back(tagger, tmp_path, name):
    out = tlkit.predict(model=tagger, text=["we met Ana in Oslo", "then Omar left"], out=tmp_path / name)
    assert tlkit.check("ner", train=out)["splits"]["train"]["labels"] == {"PER": 2, "LOC": 1}


def test_a_table_of_entities_may_be_sorted_or_hold_excerpts(tagger, tmp_path):
    texts = ["we met Ana in Oslo", "then Omar left Lima"]
    table = pd.read_csv(tlkit.predict(model=tagger, text=texts, out=tmp_path / "a.csv")).sort_values("label")
    assert floats(tlkit.evaluate(model=tagger, data=table)).items() >= {"examples": 2, "f1": 1}.items()
    out = tlkit.predict(model=tagger, text=["We met today. " * 80 + "Omar left Lima."], out=tmp_path / "b.csv")
    found = tlkit.check("ner", train=out)
    assert found["splits"]["train"]["labels"].keys() == {"PER", "LOC"} and "excerpts" in str(found["warnings"])


@pytest.mark.parametrize("ending", TABLES)
def test_half_a_surrogate_pair_in_another_column_is_written(classifier, tmp_path, ending):
    rows = [{"text": "very good", "note\ud83d": "cut \ud83d", "more": ["\ud83d"]}]
    assert (
        tlkit.evaluate(model=classifier, data=tlkit.predict(model=classifier, data=rows, out=tmp_path / f"a{ending}"))[
            "examples"
        ]
        == 1
    )


def test_no_file_of_the_data_is_replaced_but_an_earlier_output_is(classifier, tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("text\nvery good\n")
    with pytest.raises(TlkitError, match="own --data"):
        tlkit.predict(model=classifier, data=tmp_path, out=tmp_path / "a.csv", overwrite=True)
    assert (tmp_path / "a.csv").read_text() == "text\nvery good\n"
    for _ in range(2):
        assert (
            len(pd.read_csv(tlkit.predict(model=classifier, data=tmp_path, out=tmp_path / "c.csv", overwrite=True)))
            == 2
        )


@pytest.mark.parametrize("name", ["annotation.conf", "000001.txt", "000001.ann"])
def test_an_edited_brat_file_is_never_replaced(tagger, tmp_path, name):
    tlkit.predict(model=tagger, text="Ana left", out=tmp_path / "brat")
    (tmp_path / "brat" / name).write_text("mine")
    with pytest.raises(TlkitError, match="has been edited"):
        tlkit.predict(model=tagger, text="Ana left", out=tmp_path / "brat", overwrite=True)


@pytest.mark.parametrize("ending", TABLES)
def test_a_regressors_guesses_are_not_taken_over_a_column_of_another_name(model, tmp_path, ending):
    source = model("bert", "AutoModelForSequenceClassification", ("score",))
    rows = [{"text": row["text"], "stars": at % 5 + 1} for at, row in enumerate(REVIEWS)]
    with pytest.raises(TlkitError, match='"stars", "score" could each be'):
        tlkit.evaluate(model=source, data=tlkit.predict(model=source, data=rows, out=tmp_path / f"out{ending}"))


def test_further_guesses_are_no_gold_and_a_perfect_score_is_doubted(classifier, tagger, tmp_path, capsys):
    out = tlkit.predict(model=classifier, text=["very good", "a bad"], top_k=2, out=tmp_path / "top.csv")
    assert tlkit.evaluate(model=classifier, data=out)["accuracy"] == 1 and "guesses" in capsys.readouterr().err
    out = tlkit.predict(model=tagger, text=[f"Ana met {at}" for at in range(50)], out=tmp_path / "a.conll")
    assert tlkit.evaluate(model=tagger, data=out)["f1"] == 1 and "they are no gold" in capsys.readouterr().err
