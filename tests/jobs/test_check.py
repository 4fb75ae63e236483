import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.models.pretrained import PretrainedModel

TRAIN = "text,label\n" + "".join(f"note {at},{'spam' if at % 2 else 'positive'}\n" for at in range(12))


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(train, dev="a,spam\n"):
        (tmp_path / "train.csv").write_text(TRAIN + train, encoding="utf-8")
        (tmp_path / "dev.csv").write_text("text,label\n" + dev)
        return {"train": "train.csv", "dev": "dev.csv"}

    return written


def test_clean_data_is_described(files, model):
    result = tlkit.check("classify", **files("the " * 30 + ",spam\n"), model=model(), max_length=16)
    train = result["splits"]["train"]
    assert (train["examples"], train["labels"]) == (13, {"spam": 7, "positive": 6})
    assert (train["words"]["median"], train["tokens"]["max"], train["past_limit"]) == (2, 32, 1 / 13)
    assert not result["errors"] and [(x["kind"], x["places"]) for x in result["warnings"]] == [
        ("long_text", ["train.csv line 14"])
    ]


@pytest.mark.parametrize(
    ("train", "dev", "level", "kind", "message"),
    [
        ("b,Spam\n", "a,spam\n", "errors", "look_alike_labels", '--label-map "Spam=spam"'),
        ("", "a,span\n", "errors", "unknown_label", 'Did you mean "spam"'),
        ("b,posiitve\n", "a,spam\n", "warnings", "rare_label", 'occurs once. Did you mean "positive"'),
        ("Note  1,spam\n", "a,spam\n", "warnings", "duplicates", "at line 3"),
        ("note 0,spam\n", "a,spam\n", "warnings", "conflicting_labels", "at line 2"),
        ("", "note 3,spam\n", "warnings", "overlap", "train.csv line 5"),
        (" ,spam\n", "a,spam\n", "warnings", "empty_text", "empty"),
        ('b,"spam,positive"\n', "a,spam\n", "warnings", "joined_labels", "--multi-label"),
        ("\u0436 \u0436 \u0436,spam\n", "a,spam\n", "warnings", "unknown_tokens", "--model"),
    ],
)
def test_each_fault_has_its_file_and_line(files, model, train, dev, level, kind, message):
    result = tlkit.check("classify", **files(train, dev), model=model())
    (found,) = [finding for finding in result[level] if finding["kind"] == kind]
    assert found["places"] == ["train.csv line 14" if train else "dev.csv line 2"] and message in found["message"]
    assert bool(result["errors"]) == (level == "errors")


def test_a_rare_short_tag_is_not_taken_for_a_slip():
    rows = [{"words": [f"w{at}", "runs"], "tags": ["NNP", "auxiliary"]} for at in range(6)]
    result = tlkit.check("tag", train=[*rows, {"words": ["Alps", "is"], "tags": ["NNPS", "auxilary"]}])
    (found,) = [x["message"] for x in result["warnings"] if x["kind"] == "rare_label"]
    assert '"auxilary" occurs once' in found


def test_a_rare_class_that_was_named_is_not_taken_for_a_slip(files, embedder, capsys):
    data = files("b,positives\n") | {"labels": ["spam", "positive", "positives"]}
    tlkit.finetune("classify", model=embedder, **data, max_steps=1, out="run")
    assert "Did you mean" not in capsys.readouterr().err


def test_training_reports_all_errors_and_the_warnings_before_weights_load(files, model, monkeypatch, capsys):
    monkeypatch.delattr(PretrainedModel, "load")
    with pytest.raises(TlkitError, match=r'(?s)line 14: the label "Spam".*"spam".*dev\.csv line 2: the label "promo"'):
        tlkit.finetune("classify", model=model(), **files("b,Spam\nnote 0,positive\n", "a,promo\n"), out="run")
    assert "train.csv line 15: repeats" in capsys.readouterr().err
    assert not tlkit.check("classify", **files("b,Spam\n", "a,promo\n"), label_map="Spam=spam,promo=spam")["errors"]


@pytest.mark.parametrize(("count", "label"), [(30, "id{}"), (5, "this is note number {}")])
def test_free_text_as_the_label_is_refused(count, label):
    (error,) = tlkit.check("classify", train=[{"text": "a", "label": label.format(at)} for at in range(count)])[
        "errors"
    ]
    assert error["kind"] == "free_text" and "--label-column" in error["message"]


def test_ill_formed_tags_are_those_that_break_the_files_own_scheme(tmp_path):
    for usual, scheme, count in (("B-PER", "IOB2", 1), ("I-PER", "IOB1", 0)):
        rows = [{"tokens": [f"w{at}"], "ner_tags": [tag]} for at, tag in enumerate([usual, usual, "I-PER"])]
        result = tlkit.check("ner", train=tiny.write_conll(tmp_path / "a.txt", rows))
        assert result["splits"]["train"]["found"] == f"CoNLL, {scheme}"
        assert [x["places"] for x in result["warnings"]] == [[f"{tmp_path / 'a.txt'} line 5"]] * count


@pytest.mark.parametrize("text", ["Total", ""])
def test_a_spreadsheets_total_is_not_trained_on(text):
    rows = [{"text": name, "score": score} for name, score in [("a", 1.5), ("b", 2), ("c", 3.5), (text, 7)]]
    assert [(x["kind"], x["places"]) for x in tlkit.check("regress", train=rows)["errors"]] == [
        ("total_row", ["train row 4"])
    ]
