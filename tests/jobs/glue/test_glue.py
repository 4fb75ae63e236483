from statistics import fmean

import datasets
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.tasks.glue import read_glue

PAIR = ("sentence1", "sentence2")
# The columns and class names of nyu-mll/glue, and each task's official metrics.
HUB = {
    "cola": (("sentence",), ["unacceptable", "acceptable"], ["matthews"]),
    "sst2": (("sentence",), ["negative", "positive"], ["accuracy"]),
    "mrpc": (PAIR, ["not_equivalent", "equivalent"], ["f1", "accuracy"]),
    "stsb": (PAIR, [], ["pearson", "spearman"]),
    "qqp": (("question1", "question2"), ["not_duplicate", "duplicate"], ["f1", "accuracy"]),
    "mnli": (("premise", "hypothesis"), ["entailment", "neutral", "contradiction"], ["accuracy"]),
    "qnli": (("question", "sentence"), ["entailment", "not_entailment"], ["accuracy"]),
    "rte": (PAIR, ["entailment", "not_entailment"], ["accuracy"]),
    "wnli": (PAIR, ["not_entailment", "entailment"], ["accuracy"]),
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A folder laid out as the Hub's repository."""
    root, configs = tmp_path_factory.mktemp("glue"), []
    for task, (columns, names, _) in HUB.items():
        sizes = {"validation_matched": 6, "validation_mismatched": 9} if task == "mnli" else {"validation": 6}
        sizes |= {"train": 12, "test_matched" if task == "mnli" else "test": 3}
        for split, size in sizes.items():
            cells = {name: [row["text"] for row in tiny.reviews(size, seed)] for seed, name in enumerate(columns)}
            labels = [-1 if "test" in split else at % (len(names) or 5) for at in range(size)]
            table = datasets.Dataset.from_dict({**cells, "label": labels, "idx": range(size)})
            table = table.cast_column("label", datasets.ClassLabel(names=names) if names else datasets.Value("float32"))
            (root / task).mkdir(exist_ok=True)
            table.to_parquet(root / task / f"{split}-00000-of-00001.parquet")
        files = [{"split": split, "path": f"{task}/{split}-*"} for split in sizes]
        configs.append({"config_name": task, "data_files": files})
    (root / "README.md").write_text(f"---\nconfigs: {configs}\n---\n")
    return root


@pytest.mark.slow
def test_all_nine_tasks_run_from_the_hub_by_default(model, hub, tmp_path, monkeypatch):
    load, asked = datasets.load_dataset, set()

    def load_local(name, subset):
        asked.add(name)
        return load(str(hub), subset, cache_dir=str(tmp_path / "cache"))

    monkeypatch.setattr(datasets, "load_dataset", load_local)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    metrics = tlkit.glue(model=model("roberta"), out=tmp_path / "run", max_steps=1).metrics
    tasks = metrics["tasks"]
    assert asked == {"nyu-mll/glue"}
    assert {task: summary["official"] for task, summary in tasks.items()} == {task: x[2] for task, x in HUB.items()}
    assert (tasks["mnli"]["dev"]["examples"], tasks["mnli"]["dev_mismatched"]["examples"]) == (6, 9)
    assert tasks["mrpc"]["score"] == fmean([tasks["mrpc"]["dev"]["f1"], tasks["mrpc"]["dev"]["accuracy"]])
    assert metrics["dev"]["average"] == pytest.approx(fmean(x["score"] for task, x in tasks.items() if task != "wnli"))
    assert tasks["qqp"]["runs"]["seed-1"]["dev"]["positive_label"] == "duplicate"
    assert tlkit.load(tmp_path / "run/mnli").labels == HUB["mnli"][1]


def test_finished_runs_are_skipped_and_seeds_are_summed_up(model, hub, tmp_path, capsys):
    flags = {"model": model(), "data": hub, "out": tmp_path, "max_steps": 1}
    first = tlkit.glue(tasks="STS-B", **flags).metrics["tasks"]["stsb"]
    both = tlkit.glue(tasks=["stsb", "rte"], **flags).metrics["tasks"]
    assert "stsb/seed-1: finished already" in capsys.readouterr().err
    assert list(both) == ["stsb", "rte"] and both["stsb"] == first
    seeds = tlkit.glue(tasks="stsb", seed=2, **flags).metrics["tasks"]["stsb"]
    assert seeds["dev"]["pearson"] == fmean(seeds["runs"][f"seed-{seed}"]["dev"]["pearson"] for seed in (1, 2))
    with pytest.raises(TlkitError, match="was run with --learning-rate"):
        tlkit.glue(tasks="rte", learning_rate=1e-3, **flags)


@pytest.mark.parametrize(
    ("task", "train", "dev", "first"),
    [
        ("cola", 8551, 1043, "acceptable"),
        ("sst2", 67349, 872, "positive"),
        ("mrpc", 3668, 408, "equivalent"),
        ("stsb", 5749, 1500, 5.0),
        ("rte", 2490, 277, "not_entailment"),
        ("wnli", 635, 71, "not_entailment"),
    ],
)
def test_the_official_files_lose_no_row(shared, task, train, dev, first):
    splits = {name: list(split) for name, split in read_glue(shared / "glue", task).items()}
    assert (len(splits["train"]), len(splits["dev"]), splits["dev"][0].label) == (train, dev, first)


@pytest.mark.parametrize(("task", "rows"), [("QNLI", 32), ("MNLI", 48), ("QQP", 32)])
def test_the_large_tasks_official_layouts_are_read(shared, tmp_path, task, rows):
    (tmp_path / task).mkdir()
    (tmp_path / task / "train.tsv").write_bytes((shared / "glue" / task / "train.layout-sample.tsv").read_bytes())
    examples = list(read_glue(tmp_path, task.lower())["train"])
    assert len(examples) == rows and all(example.pair for example in examples)
    assert {example.label for example in examples} == set(HUB[task.lower()][1])


def test_mrpc_trains_from_the_folder_that_glues_script_leaves(model, tmp_path):
    (tmp_path / "MRPC").mkdir()
    rows = "".join(f"{at % 2}\t{at}\t{at}\twe met {at}\twe left\n" for at in range(12))
    for name in ("train.tsv", "dev.tsv", "msr_paraphrase_train.txt", "msr_paraphrase_test.txt"):
        (tmp_path / "MRPC" / name).write_text("Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n" + rows)
    (tmp_path / "MRPC/dev_ids.tsv").write_text("1\t1\n")
    run = tlkit.glue(model=model(), data=tmp_path, tasks="mrpc", out=tmp_path / "run", max_steps=1)
    assert run.metrics["tasks"]["mrpc"]["dev"]["positive_label"] == "equivalent"
