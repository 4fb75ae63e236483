"""Every task takes steps and predicts on a GPU."""

import pytest

import tlkit
from tests.tasks.test_contract import CASES, dev_rows, train
from tlkit.reports.record import read_record


@pytest.mark.parametrize("task", CASES)
def test_a_task_trains_and_scores_as_the_cpu_scores_it(model, tmp_path, device, task, capsys):
    run = train(model, task, tmp_path, max_steps=4)
    assert "so the job goes on" not in capsys.readouterr().err
    assert "CPU" not in read_record(run.path).entries()["hardware"]
    there, here = (tlkit.evaluate(model=run, data=dev_rows(task), device=x, precision="fp32") for x in (device, "cpu"))
    assert all(there[name] == pytest.approx(x, rel=1e-3, abs=1e-3) for name, x in here.items() if isinstance(x, float))
