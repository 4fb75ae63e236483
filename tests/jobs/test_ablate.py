import pytest
from PIL import Image

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.cli.main import main


@pytest.fixture
def base(model, tmp_path):
    tiny.write_jsonl(tmp_path / "train.jsonl", tiny.reviews(64))
    tiny.write_jsonl(tmp_path / "dev.jsonl", tiny.reviews(60, seed=1))
    lines = ["command: finetune classify", f"model: {model()}", "train: ./train.jsonl", "dev: ./dev.jsonl"]
    (tmp_path / "base.yaml").write_text("\n".join([*lines, "epochs: 6", "learning_rate: 5e-3", "batch_size: 8"]))
    return tmp_path / "base.yaml"


@pytest.mark.slow
def test_each_change_is_set_against_the_base_with_the_same_seeds(base, tmp_path, capsys):
    flags = {"base": base, "changes": {"still": {"learning_rate": 1e-9}}, "seeds": 2, "out": tmp_path / "out"}
    with parts.stopping(60):
        tlkit.ablate(**flags)
    run = tlkit.ablate(**flags)
    assert "base/seed-1: finished already" in capsys.readouterr().err
    first, second = run.metrics["comparison"]["systems"]
    assert (first["seeds"], second["seeds"], second["verdict"], run.metrics["best"]) == (
        [1, 2],
        [1, 2],
        "worse",
        "base",
    )
    assert second["interval"] == tlkit.compare(run.path / "base", run.path / "still")["systems"][1]["interval"]
    assert first["parameters"] == len(parts.weights(run.path / "base/seed-1"))
    assert parts.weights(tlkit.run(base, out=tmp_path / "alone")).equal(parts.weights(run.path / "base/seed-1"))
    assert "(curves.png)" in (run.path / "README.md").read_text() and Image.open(run.path / "curves.png").width == 1000
    main(["run", str(run.path)])
    assert "still is worse than base" in capsys.readouterr().out
    with pytest.raises(TlkitError, match="own --base"):
        tlkit.ablate(**flags | {"base": tmp_path / "alone", "out": tmp_path / "alone", "overwrite": True})
    with pytest.raises(TlkitError, match=r'has runs of "still" too'):
        tlkit.ablate(**flags | {"changes": "other: epochs=1"})
    with pytest.raises(TlkitError, match="was run with --learning-rate"):
        tlkit.ablate(**flags | {"changes": "still: learning-rate=1e-8"})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("../up: epochs=1", "a new name in lower case"),
        ("base: epochs=1", "a new name"),
        ("a: epochs", "NAME=VALUE"),
        ("a: seed=2", "the same for all runs"),
        ("a: epoch=2", 'Did you mean "epochs"'),
        ("a: task=my_module:Task", "can't run code"),
        ("a: trust_remote_code=true", "can't run a model's code"),
    ],
)
def test_a_bad_change_is_refused_before_training(base, tmp_path, change, cause):
    with pytest.raises(TlkitError, match=cause):
        tlkit.ablate(base=base, changes=[change], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
