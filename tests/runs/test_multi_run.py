import gc
import weakref
from statistics import fmean, stdev

import pytest
from safetensors.torch import load_file

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.files import read_json, write_json
from tlkit.reports.record import read_record
from tlkit.runs import multi_run
from tlkit.runs.locks import run_lock
from tlkit.training import trained_model


@pytest.fixture
def flags(model, tmp_path):
    sizes = {"train": 40, "dev": 12, "test": 10}
    files = {x: tiny.write_jsonl(tmp_path / f"{x}.jsonl", tiny.reviews(size, size)) for x, size in sizes.items()}
    return {"model": model(), **files, "epochs": 1, "learning_rate": 3e-3, "out": tmp_path / "out"}


def same_weights(first, second):
    first, second = (load_file(folder / "model.safetensors") for folder in (first, second))
    return all(first[name].equal(second[name]) for name in first)


@pytest.mark.slow
def test_seeds_are_ordinary_runs_with_a_summary_that_opens_as_the_best(flags, tmp_path, capsys):
    run = tlkit.finetune("classify", seeds=3, notes="Data by <its makers>.", **flags)
    assert "\n\nData by &lt;its makers>.\n\n" in (run.path / "README.md").read_text()
    scores = {name: found["dev"]["macro_f1"] for name, found in run.metrics["runs"].items()}
    assert list(scores) == ["seed-1", "seed-2", "seed-3"]
    minutes = read_record(run.path / "seed-2").entries()["training"]["seconds"] / 60
    row = f"| seed-2 | {scores['seed-2']:.2f} | {run.metrics['runs']['seed-2']['test']['macro_f1']:.2f} |"
    assert f"{row} {minutes:.1f} |" in (run.path / "README.md").read_text()
    assert run.metrics["dev"]["macro_f1"] == fmean(scores.values()) and run.metrics["dev"]["examples"] == 12
    assert run.metrics["std"]["dev"]["macro_f1"] == stdev(scores.values())
    assert tlkit.evaluate(model=run, data=flags["dev"])["macro_f1"] == max(scores.values())
    assert same_weights(tlkit.run(run.path / "seed-2", out=tmp_path / "again").path, run.path / "seed-2")
    main(["run", str(run.path)])
    printed = capsys.readouterr()
    assert printed.err.count("finished already") == 3 and "std of 3" in printed.out


@pytest.mark.slow
def test_array_jobs_share_a_folder_and_a_last_call_collects_them(flags, monkeypatch):
    def other_job_ends(seconds):
        holder.__exit__(None, None, None)
        tlkit.finetune("classify", seeds=1, seed=1, **flags)

    (holder := run_lock(flags["out"] / "seed-1")).__enter__()
    assert list(tlkit.finetune("classify", seeds=1, seed=3, **flags).metrics["runs"]) == ["seed-3"]
    monkeypatch.setattr(multi_run.time, "sleep", other_job_ends)
    assert list(tlkit.finetune("classify", seeds=3, **flags).metrics["runs"]) == ["seed-1", "seed-2", "seed-3"]


def test_a_score_that_an_earlier_run_lacks_is_left_out_of_the_means(flags):
    run = tlkit.finetune("classify", seeds=2, **flags)
    (other,) = (run.path / name / "metrics.json" for name in run.metrics["runs"] if name != run.metrics["best"])
    stored = read_json(other)
    del stored["dev"]["matthews"]
    write_json(other, stored)
    again = tlkit.finetune("classify", seeds=2, **flags).metrics
    del run.metrics["dev"]["matthews"], run.metrics["dev"]["intervals"]["matthews"]
    assert again["dev"] == run.metrics["dev"]


@pytest.mark.slow
def test_runs_of_other_settings_or_data_are_never_mixed(flags):
    run = tlkit.finetune("classify", seeds=1, **flags)
    with pytest.raises(TlkitError, match=r"seed-1 was run with --epochs .*--overwrite"):
        tlkit.finetune("classify", seeds=1, seed=2, **flags | {"epochs": 2})
    with pytest.raises(TlkitError, match="not a summary"):
        tlkit.finetune("classify", seeds=1, **flags | {"out": run.path / "seed-1"})
    tiny.write_jsonl(flags["dev"], tiny.reviews(8, 5))
    with pytest.raises(TlkitError, match=r"the dev data changed.*--overwrite"):
        tlkit.finetune("classify", seeds=2, **flags)
    assert tlkit.finetune("classify", seeds=1, overwrite=True, **flags).metrics["dev"]["examples"] == 8


def test_a_readme_of_the_users_is_not_replaced(flags):
    flags["out"].mkdir()
    (flags["out"] / "README.md").write_text("mine")
    with pytest.raises(TlkitError, match=r"tlkit did not write.*README\.md"):
        tlkit.finetune("classify", seeds=2, **flags)


@pytest.mark.slow
def test_an_edited_card_outlives_a_repeat_and_further_seeds(flags):
    card = tlkit.finetune("classify", seeds=1, **flags).path / "README.md"
    card.write_text(mine := card.read_text() + "\nMy own words.\n")
    tlkit.finetune("classify", seeds=1, **flags)
    assert card.read_text() == mine and not card.with_name("README.new.md").exists()
    tlkit.finetune("classify", seeds=2, **flags)
    assert card.read_text() == mine and "seed-2" in card.with_name("README.new.md").read_text()
    tlkit.finetune("classify", overwrite=True, **flags)
    assert card.with_name("README.edited.md").read_text() == mine


@pytest.mark.slow
@pytest.mark.parametrize("step", [2, 5])
def test_the_old_seeds_stay_usable_while_their_replacement_is_unfinished(flags, step):
    old = tlkit.finetune("classify", seeds=2, **flags)
    with parts.stopping(step):
        tlkit.finetune("classify", seeds=2, overwrite=True, **flags | {"learning_rate": 1e-5})
    assert read_json(old.path / "metrics.json") == old.metrics
    for name, scores in old.metrics["runs"].items():
        assert tlkit.evaluate(model=old.path / name, data=flags["dev"])["by_class"] == scores["dev"]["by_class"]


@pytest.mark.slow
def test_folds_score_every_training_row_once(flags):
    run = tlkit.finetune("classify", folds=3, **flags)
    rows = [row for fold in run.metrics["runs"] for row in tiny.read_jsonl(run.path / fold / "predictions/dev.jsonl")]
    assert sorted(row["text"] for row in rows) == sorted(row["text"] for row in tiny.read_jsonl(flags["train"]))
    assert [run.metrics[split]["examples"] for split in ("dev", "given_dev", "test")] == [40, 12, 10]
    other = tlkit.finetune("classify", folds=2, **flags | {"out": run.path.with_name("other")})
    assert tlkit.compare(run, other)["examples"] == 40


@pytest.mark.slow
def test_each_process_takes_runs_of_its_own_with_the_results_of_one(flags, tmp_path):
    flags |= {"device": "cpu", "precision": "fp32", "seeds": 3}
    together = tlkit.finetune("classify", **flags)
    apart = tlkit.finetune("classify", **flags | {"processes": 2, "out": tmp_path / "apart"})
    assert apart.metrics == together.metrics
    assert all(same_weights(apart.path / name, together.path / name) for name in apart.metrics["runs"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "more"),
    [
        ("finetune", {"seeds": 2}),
        ("finetune", {"seeds": 2, "fast": False, "gradient_checkpointing": True}),
        ("finetune", {"seeds": 2, "lora_rank": 2}),
        ("search", {"trials": 2}),
        ("adapt", {"seeds": 1, "tapt": {"epochs": 1}}),
    ],
)
def test_a_finished_runs_weights_are_freed_before_the_next_trains(flags, command, more, monkeypatch, request):
    train, weights, alive = trained_model.train, [], []

    def watched(network, *arguments, **keywords):
        alive.append(sum(weight() is not None for weight in weights))
        weights.extend(map(weakref.ref, network.parameters()))
        return train(network, *arguments, **keywords)

    monkeypatch.setattr(trained_model, "train", watched)
    gc.disable()  # its full passes are too rare to count on
    request.addfinalizer(gc.enable)
    getattr(tlkit, command)("classify", **flags | more)
    assert len(alive) > 1 and not any(alive)
