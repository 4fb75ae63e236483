import json
import os
from concurrent.futures import ThreadPoolExecutor

import datasets
import numpy as np
import pytest

import tlkit
from tests import parts, tiny
from tlkit.cli.main import main
from tlkit.data import cache
from tlkit.data.checks.counts import count_examples
from tlkit.data.content import Content
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import FIELDS, WindowStore
from tlkit.tasks import Classify

ROWS = {"classify": tiny.reviews(80), "ner": tiny.tagged(80), "regress": tiny.rated(80), "qa": tiny.questions(40)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TLKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "LEAST_SIZE", 0)
    return tmp_path / "cache"


@pytest.fixture
def train(model, tmp_path):
    """Train for two steps, and return their losses and the run's scores."""

    def run(data, task="classify", **flags):
        flags = {"model": model(), "train": data, "max_steps": 2, "out": tmp_path / "run", "overwrite": True} | flags
        with parts.recording() as steps:
            done = tlkit.pretrain(**flags) if task == "mlm" else tlkit.finetune(task, **flags)
        return [step["loss"] for step in steps], done.metrics

    return run


def uncached(train, monkeypatch, *arguments, **flags):
    with monkeypatch.context() as patch:
        patch.setenv("TLKIT_CACHE", "none")
        return train(*arguments, **flags)


@pytest.mark.parametrize("task", ["classify", "ner", "regress", "mlm"])
def test_a_second_run_reads_no_row_before_its_first_step_and_has_the_same_result(train, tmp_path, monkeypatch, task):
    data = tiny.write_jsonl(tmp_path / "train.jsonl", ROWS.get(task, ROWS["classify"]))
    expected = uncached(train, monkeypatch, data, task)
    assert not (tmp_path / "cache").exists() and train(data, task) == expected
    rows, read, before = [], Content.__call__, []
    monkeypatch.setattr(Content, "__call__", lambda content: (rows.append(x) or x for x in read(content)))
    assert train(data, task, callbacks=lambda event: before.append(len(rows))) == expected
    assert before[0] <= 6  # The first row is looked at, to see whether it is a pair and whether it has a document.


@pytest.mark.slow
@pytest.mark.parametrize("in_memory", [False, True])
def test_changed_data_is_never_served_even_with_its_old_size_and_time(train, tmp_path, monkeypatch, in_memory):
    rows = ROWS["classify"]
    changed = [row | {"text": row["text"].replace("good", "dull")} for row in rows]
    path = tiny.write_jsonl(tmp_path / "train.jsonl", rows)
    first, status = train(rows if in_memory else path), path.stat()
    os.utime(tiny.write_jsonl(path, changed), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    data = changed if in_memory else path
    assert first != train(data) == uncached(train, monkeypatch, data)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [{"max_length": 6}, {"text_column": "other"}, {"label_map": "bad=worse"}, {"model": "roberta"}, {"dev": "none"}],
)
def test_a_setting_that_changes_the_windows_has_an_entry_of_its_own(train, model, tmp_path, monkeypatch, change):
    data = tiny.write_jsonl(tmp_path / "a.jsonl", [x | {"other": f"we met {x['text']}"} for x in ROWS["classify"]])
    change = change | {"model": model(change.get("model", "bert"))}
    assert train(data) != train(data, **change) == uncached(train, monkeypatch, data, **change)


@pytest.mark.slow
def test_seeds_and_pretrained_models_share_one_entry_that_datasets_opens(model, tmp_path, folder):
    data = tiny.write_jsonl(tmp_path / "a.jsonl", ROWS["classify"])
    flags = {"seeds": 2, "max_steps": 1, "tapt": "max_steps=1", "quiet": True}
    tlkit.adapt("classify", model=model(), train=data, dev=tiny.reviews(4, 1), out=tmp_path / "out", **flags)
    entries = [datasets.Dataset.from_file(str(path)) for path in folder.glob("*.arrow")]
    (labelled,) = [entry for entry in entries if entry[0]["targets"] is not None]
    assert len(entries) == 2 and len(labelled) == 80
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.glob("*.arrow"), *folder.glob("*.json"))} == {0}


def test_a_file_that_changes_while_it_is_read_leaves_no_entry(tmp_path, folder):
    split = Reader(kinds.CLASS).read(path := tiny.write_jsonl(tmp_path / "a.jsonl", tiny.reviews(4)), labels=True)
    assert split.read.key
    tiny.write_jsonl(path, tiny.reviews(6))
    assert count_examples(split, labels=True).examples == 6 and not cache.cached_files()


def test_a_task_of_the_users_own_is_not_cached(train, tmp_path):
    train(tiny.write_jsonl(tmp_path / "a.jsonl", ROWS["classify"]), type("Mine", (Classify,), {}))
    assert not cache.cached_files()


def test_damaged_entries_are_made_again_and_an_unusable_folder_is_done_without(train, tmp_path, monkeypatch):
    expected = train(data := tiny.write_jsonl(tmp_path / "a.jsonl", ROWS["qa"]), "qa")
    for path in cache.cached_files():
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert train(data, "qa") == expected
    monkeypatch.setenv("TLKIT_CACHE", str(data / "below-a-file"))
    assert train(data, "qa") == expected


def test_the_cache_is_shown_limited_and_cleared_without_touching_other_files(folder, monkeypatch, capsys):
    folder.mkdir()
    (folder / "notes.json").write_text("mine")
    stale, old, new = (folder / f"{digit * 64}.arrow" for digit in "012")
    for path, days in ((stale, 31), (old, 2), (new, 1)):
        path.write_bytes(b"x" * 100)
        os.utime(path, (path.stat().st_mtime - days * 86_400,) * 2)
    cache.make_room(besides=new)
    assert cache.cached_files().keys() == {old, new}
    monkeypatch.setattr(cache, "MOST_BYTES", 50)
    cache.make_room(besides=new)
    main(["cache", "--json"])
    assert json.loads(capsys.readouterr().out) == {"folder": str(folder), "bytes": 100}
    main(["cache", "--clear"])
    assert [path.name for path in folder.iterdir()] == ["notes.json"]


def test_windows_come_back_as_they_went_in_and_are_made_once_for_all_who_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("tlkit.engine.window_store.TOKENS_IN_A_BATCH", 100)
    random, made = np.random.default_rng(0), []
    windows = [
        Window(
            random.integers(0, 2**20, size),
            np.arange(size // 2),
            random.random(3).astype(np.float32),
            types=np.ones(size, int) if size % 3 else None,
            truncated=size > 15,
        )
        for size in random.integers(1, 20, 500)
    ]

    def examples():
        made.append(1)
        yield from (windows[at : at + 2] for at in range(0, 500, 2))

    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(lambda _: WindowStore.cached(tmp_path / "a.arrow", examples(), lambda: True), range(3)))
    assert made == [1] and stores[0].tokens == sum(len(x.ids) for x in windows)
    assert stores[1].truncated == sum(
        a.truncated or b.truncated for a, b in zip(windows[::2], windows[1::2], strict=True)
    )
    for stored, given in zip(stores[2], windows, strict=True):
        assert all(np.array_equal(getattr(stored, name), getattr(given, name)) for name in FIELDS)


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: x.replace(b"1", b"2").replace(b"\5", b"\6"), lambda x: b""]
)
def test_damaged_entries_only_cost_time(train, classifier, folder, damage):
    flags = {
        "teacher": classifier,
        "unlabelled": [{"text": f"{at} {x['text']}"} for at, x in enumerate(tiny.reviews(9))],
    }
    expected = train(ROWS["classify"], **flags)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert train(ROWS["classify"], **flags) == expected


def test_the_cache_may_be_cleared_while_a_student_trains(train, classifier):
    flags = {"teacher": classifier, "unlabelled": [{"text": "Ana saw Omar"}]}
    assert train(ROWS["classify"], **flags, callbacks=lambda event: cache.clear_cache()) == train(
        ROWS["classify"], **flags
    )


def test_a_column_that_a_task_reads_is_in_the_key_of_the_cache_and_of_a_run(tmp_path):
    def rows(first):
        return [row | {"language": "ab"[(at + first) % 2]} for at, row in enumerate(tiny.rewrites(8))]

    assert len({Reader(kinds.TARGET).read(rows(first), labels=True).read.key for first in (0, 1)}) == 2
    flags = {"dev": rows(0)[:2], "width": 8, "max_steps": 1, "beams": 1, "out": tmp_path / "run"}
    tlkit.finetune("tlkit.lab:Transformer", train=rows(0), seeds=1, **flags)
    with pytest.raises(tlkit.TlkitError, match="other columns changed"):
        tlkit.finetune("tlkit.lab:Transformer", train=rows(1), seeds=2, **flags)
