import gzip

import pytest
import yaml

import tlkit
from tests import parts
from tests.data.splits.test_selection import texts
from tlkit import TlkitError
from tlkit.jobs.adapt import budget
from tlkit.training import pretraining

SPEED = 100  # tokens in a second


@pytest.fixture
def flags(model, tmp_path, monkeypatch):
    """The machine has a known speed, and its clock stands still."""
    monkeypatch.setattr(budget, "tokens_per_second", lambda *_: SPEED)
    monkeypatch.setattr(pretraining, "tokens_per_second", lambda *_: SPEED)
    monkeypatch.setattr(budget.Budget, "_minutes_left", lambda self: self.settings.total_minutes)
    (tmp_path / "corpus.txt").write_text("\n".join(texts("food", 200, 0) + texts("law", 100, 1)))
    rows = [{"text": text, "label": "ab"[at % 2]} for at, text in enumerate(texts("law", 24, 2))]
    data = {"train": rows[:16], "dev": rows[16:], "corpus": tmp_path / "corpus.txt"}
    return {"model": model(), **data, "epochs": 1, "seeds": 1, "out": tmp_path / "out"}


def recipe(folder):
    return yaml.safe_load((folder / "recipe.yaml").read_text())


@pytest.mark.slow
def test_a_budget_is_shared_and_the_corpus_is_cut_to_its_part_that_is_like_the_task(flags, capsys):
    with parts.stopping(7):
        tlkit.adapt("classify", **flags, total_minutes=4)
    assert "This should take about 4 minutes" in capsys.readouterr().err
    run = tlkit.adapt("classify", **flags)
    assert "Going on from" in capsys.readouterr().err and recipe(run.path)["total_minutes"] == 4
    assert {recipe(run.path / arm / "seed-1")["max_minutes"] for arm in run.metrics["arms"]} == {0.6}
    tapt, dapt = (recipe(run.path / "pretrained" / arm) for arm in ("tapt", "dapt"))
    assert 5 * tapt["max_minutes"] < dapt["max_minutes"] < 4
    assert dapt["max_tokens"] == pytest.approx(0.85 * 60 * SPEED * dapt["max_minutes"], rel=0.05)
    assert run.metrics["pretraining"]["dapt"]["selection"]["tokens"] == pytest.approx(dapt["max_tokens"] / 4, rel=0.05)
    assert b"food" not in gzip.decompress((run.path / "pretrained/dapt/text.jsonl.gz").read_bytes())
    assert "--total-minutes can raise it" in (run.path / "README.md").read_text()
    assert tlkit.adapt("classify", **flags).metrics == run.metrics and "should take" not in capsys.readouterr().err
    with pytest.raises(TlkitError, match="--overwrite"):
        tlkit.adapt("classify", **flags, total_minutes=5)


@pytest.mark.slow
@pytest.mark.parametrize("whole", [{"dapt": "max_tokens=900", "select": False}, {"dapt": "epochs=1"}])
def test_the_whole_corpus_is_read_on_request(flags, whole):
    run = tlkit.adapt("classify", **flags, **whole, tapt="max_steps=1", quiet=True)
    assert gzip.decompress((run.path / "pretrained/dapt/text.jsonl.gz").read_bytes()).count(b"\n") == 300


def test_the_forecast_follows_the_work_and_says_when_fine_tuning_is_cut(flags, capsys):
    stages = {"dapt": f"max_tokens={SPEED * 51 * 30}", "tapt": f"max_tokens={SPEED * 51 * 5}"}
    for more in (stages, {"total_minutes": 0.5, "overwrite": True}):
        with parts.stopping(1):
            tlkit.adapt("classify", **flags | more)
    said = capsys.readouterr().err
    assert "up to 40 minutes for pretraining" in said and said.count("Each fine-tuning is cut to") == 1
