"""Input that once gave a traceback works, or gives one message."""

import json
import os

import pytest
import yaml
from huggingface_hub.utils import validate_repo_id

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main

ODD = os.fsdecode(b"caf\xe9")


@pytest.mark.slow
def test_a_file_name_that_is_not_utf_8(model, tmp_path, capsys):
    (tmp_path / "data").mkdir()
    path = tiny.write_jsonl(tmp_path / "data" / f"{ODD}.jsonl", tiny.reviews(20))
    run = tlkit.finetune("classify", model=model(), train=path, max_steps=1, out=tmp_path / "run")
    assert tlkit.run(run, out=tmp_path / "again").metrics == run.metrics
    for ending in ("jsonl", "parquet", "xlsx"):
        tlkit.predict(model=run, data=path.parent, out=tmp_path / f"out.{ending}")
    assert tiny.read_jsonl(tmp_path / "out.jsonl")[0]["file"] == "caf\\xe9.jsonl"
    assert len(tlkit.extract(model=run, data=path, out=tmp_path / "store")) == 20
    assert tlkit.evaluate(model=run, data=path, out=tmp_path / "scores")["examples"] == 20
    for flags in ([], ["--json"]):
        main(["check", "classify", "--train", str(path), *flags])
        assert "caf" in capsys.readouterr().out
    with pytest.raises(TlkitError, match="not valid UTF-8"):
        tlkit.finetune("classify", model=model(), train=path, out=tmp_path / ODD)


@pytest.mark.parametrize("flag", ["model", "data", "out"])
def test_a_circle_of_links(classifier, tmp_path, flag):
    (tmp_path / "loop").symlink_to("loop")
    flags = {"model": classifier, "data": tiny.reviews(2), "out": tmp_path / "a.csv", flag: tmp_path / "loop/a.csv"}
    with pytest.raises(TlkitError, match="circle"):
        tlkit.predict(**flags)


def test_an_export_that_lacks_a_key(tmp_path):
    (tmp_path / "export.json").write_text(json.dumps({"format_version": 1, "task": "classify"}))
    with pytest.raises(TlkitError, match='damaged: it lacks "revision"'):
        tlkit.load(tmp_path)


def test_an_option_in_the_wrong_call(classifier):
    with pytest.raises(TlkitError, match=r"tlkit.load\(MODEL, top_k=3\)"):
        tlkit.load(classifier).predict(["a"], top_k=3)


@pytest.mark.parametrize("name", ["My reviews (2026).jsonl", "评论", "--a..b--"])
def test_a_cards_data_set_has_a_valid_id(model, tmp_path, name):
    path = tiny.write_jsonl(tmp_path / name, tiny.reviews(20))
    run = tlkit.finetune("classify", model=model(), train=path, max_steps=1, out=tmp_path / "run")
    dataset = yaml.safe_load((run.path / "README.md").read_text().split("\n---")[0])["model-index"][0]["results"][0][
        "dataset"
    ]
    validate_repo_id(dataset["type"])
    assert dataset["name"] == name


def test_a_store_that_is_replaced_while_open_and_a_list_of_queries(model, tmp_path):
    flags = {"model": model(), "level": "sentence", "map": False, "overwrite": True, "out": tmp_path}
    store = tlkit.extract(data=tiny.reviews(9), **flags)
    with pytest.raises(TlkitError, match="Give one text"):
        store.nearest(["very good", "very bad"])
    store.trace(0)
    tlkit.extract(data=tiny.reviews(3, 1), **flags)
    for read in (lambda: store.nearest(0), lambda: store.example(8)):
        with pytest.raises(TlkitError, match="has been replaced"):
            read()
