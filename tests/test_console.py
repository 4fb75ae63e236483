"""What the terminal and the pages say is what happens, and users' text stays text in them."""

import re
import shutil

import pytest

import tlkit
from tests import parts, tiny
from tlkit import console
from tlkit.cli.main import main


def test_dollar_signs_in_a_folders_name_are_text(classifier, tmp_path):
    copy = shutil.copytree(classifier.path, tmp_path / "a_$5_$10")
    tlkit.compare(copy, classifier, out=tmp_path / "c.html")
    assert "a_$5_$10" in (tmp_path / "c.html").read_text()


@pytest.mark.slow
def test_control_characters_stay_out_of_the_card_and_the_terminal(model, tmp_path, capsys):
    rows = [row | {"label": row["label"] + "\x1b[2J]\x07\u202e"} for row in tiny.reviews(20)]
    train, out = str(tiny.write_jsonl(tmp_path / "a\x1b[1m.jsonl", rows)), tmp_path / "run\x1b[31m"
    main(["finetune", "classify", "--model", model(), "--train", train, "--out", str(out), "--best-by", "f1"])
    main(["check", "classify", "--train", train])
    assert not re.search("[\x1b\x07\u202e]", "".join([*capsys.readouterr(), (out / "README.md").read_text()]))


def test_a_time_budget_shows_the_steps_that_are_really_taken(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(console, "SECONDS_BETWEEN_LOG_LINES", 0)
    run = tlkit.finetune(
        "classify",
        model=model(),
        train=tiny.reviews(30),
        max_steps=10**6,
        eval_every=10**6,
        max_minutes=0.005,
        out=tmp_path,
    )
    steps = parts.record(run)["steps"]
    assert re.findall(r"Training: ([\d,]+)/([\d,]+) steps", capsys.readouterr().err)[-1] == (f"{steps:,}",) * 2


def test_document_context_is_not_claimed_for_data_without_documents(tagger, capsys):
    for rows, claimed in ((tiny.tagged(4), False), ([row | {"doc_id": 1} for row in tiny.tagged(4)], True)):
        tlkit.evaluate(model=tagger, data=rows, context="document")
        assert ("document context" in capsys.readouterr().err) == claimed
