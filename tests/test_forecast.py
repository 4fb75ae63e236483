"""A long job says once how long it will take."""

import pytest

import tlkit
from tests import tiny
from tlkit import console


def work(steps, seconds, monkeypatch, **options):
    """Go through some steps, of which the first is slow."""
    now = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: now[0])
    with console.progress("Training", steps, "steps", **options) as advance:
        for step in range(min(steps, 50)):
            now[0] += seconds if step else 100
            advance(1, 1)


@pytest.mark.parametrize(
    ("steps", "said"), [(300, ""), (1207, "about 40 minutes more"), (9007, "about 5.0 hours more")]
)
def test_the_forecast_follows_the_pace_after_the_first_step(steps, said, monkeypatch, capsys):
    work(steps, 2, monkeypatch, quicker=["--this is quicker."])
    printed = capsys.readouterr().err
    assert said in printed and printed.count("At this speed") == printed.count("--this is quicker.") == bool(said)


def test_the_runs_of_a_job_count_together_and_share_one_forecast(monkeypatch, capsys):
    with console.as_share_of_job(1):
        for left in (4, 3):
            with console.as_share_of_job(1 / left):
                work(152, 2, monkeypatch, repeats=True)
    printed = capsys.readouterr().err
    assert printed.count("At this speed") == 1 and "about 20 minutes more" in printed


@pytest.mark.slow
def test_training_and_prediction_name_their_own_quicker_choices(model, tmp_path, monkeypatch, capsys):
    for name in ("LONG_JOB", "SECONDS_TO_FORECAST"):
        monkeypatch.setattr(console, name, 0)
    run = tlkit.finetune("classify", model=model(), train=tiny.reviews(40), dev="none", max_steps=8, out=tmp_path)
    assert "--max-minutes 10" in capsys.readouterr().err
    tlkit.load(run).predict(["very good " * 50] * 700)
    assert "--static" in capsys.readouterr().err
