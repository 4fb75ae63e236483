import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.cli.main import main
from tlkit.jobs import search


@pytest.fixture(scope="module")
def flags(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    tiny.write_jsonl(folder / "train.jsonl", tiny.rated(48))
    tiny.write_jsonl(folder / "dev.jsonl", tiny.rated(12, 1))
    (folder / "test.jsonl").write_text("never read")
    return {"model": model(), "data": folder, "space": ["learning_rate=1e-6:1e-2", "epochs=3,4"], "trials": 9}


@pytest.fixture(scope="module")
def done(flags, tmp_path_factory):
    return tlkit.search("regress", **flags, out=tmp_path_factory.mktemp("search"))


def test_the_best_trial_is_kept_and_its_recipe_repeats_it(done, flags, tmp_path, capsys):
    trials = done.metrics["trials"]
    chosen = {"learning_rate": 3.9e-4, "batch_size": 8, "weight_decay": 0.01}  # for this model and data
    assert trials["trial-1"]["settings"] == chosen | {"epochs": 3}
    assert done.metrics["dev"]["loss"] == min(trial["score"] for trial in trials.values()) < trials["trial-1"]["score"]
    assert [path.parent.name for path in done.path.rglob("model.safetensors")] == [done.metrics["best"]]
    files = {name: flags["data"] / f"{name}.jsonl" for name in ("train", "dev")}
    assert tlkit.run(done.path / "best.yaml", **files, out=tmp_path).metrics["dev"] == done.metrics["dev"]
    main(["run", str(done.path)])
    printed = capsys.readouterr()
    assert printed.err.count("finished already") == 9 and "test was not read" in printed.out


def test_poor_trials_are_pruned(done):
    pruned = [trial for trial in done.metrics["trials"].values() if trial["end"] == "pruned"]
    assert pruned and all(len(trial["scores"]) < trial["settings"]["epochs"] for trial in pruned)


@pytest.mark.slow
def test_a_search_in_parts_is_the_unbroken_one(done, flags, tmp_path, monkeypatch):
    def stop(task, settings, *others, **options):
        if settings.out.name == "trial-7":
            raise KeyboardInterrupt
        return finetune(task, settings, *others, **options)

    finetune = search.finetune_here
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search, "finetune_here", stop)
        tlkit.search("regress", **flags, out=tmp_path)
    assert tlkit.search("regress", **flags, out=tmp_path).metrics == done.metrics


def test_a_trial_that_diverges_does_not_end_the_search(flags, tmp_path):
    flags = flags | {"space": "learning_rate=3e-5,1e30", "trials": 4, "epochs": 1, "batch_size": 16}
    trials = tlkit.search("regress", **flags, out=tmp_path).metrics["trials"].values()
    assert {(x["settings"]["learning_rate"], x["end"]) for x in trials} == {(3e-5, "complete"), (1e30, "diverged")}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epochs": 2}, "--epochs fixes a setting that --space searches"),
        ({"space": "seed=1,2"}, "can't search"),
        ({"space": "epochs=4:2"}, "LOW:HIGH"),
        ({"space": "learning_rate=0:1"}, "--learning-rate can't be"),
        ({"trials": 10, "space": "epochs=1,2"}, "what is searched changed"),
    ],
)
def test_a_bad_space_is_refused(done, flags, changes, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.search("regress", **flags | changes, out=done.path)
