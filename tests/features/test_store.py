import errno
import json
import shutil
import subprocess
import sys
import tracemalloc

import datasets
import numpy as np
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.features import writer


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_store_opens_with_numpy_alone(model, tmp_path, dtype):
    rows, out = tiny.tagged(3000), tmp_path / "store"  # more than one chunk
    store = tlkit.extract(model=model(), data=tiny.write_conll(tmp_path / "a.txt", rows), out=out, dtype=dtype)
    features, offsets = np.load(out / "features.npy"), np.load(out / "offsets.npy")
    assert features.dtype == dtype
    assert np.diff(offsets).tolist() == [len(row["tokens"]) for row in rows]
    assert [line["words"] for line in tiny.read_jsonl(out / "rows.jsonl")] == [row["tokens"] for row in rows]
    for at in (0, 1700, -1):
        np.testing.assert_allclose(store[at], tlkit.Embedder(model()).words([rows[at]["tokens"]])[0], atol=3e-3)
    assert isinstance(store.features, np.memmap)
    assert store.meta.items() >= {"format_version": 2, "layers": [1, 2, 3, 4], "width": 128}.items()
    assert str(tmp_path) not in (out / "meta.json").read_text()


def test_example_i_is_line_i_of_a_text_file(model, tmp_path):
    (tmp_path / "a.txt").write_text("we met, then left\n\nRome\n")
    for level, sizes in {"word": [5, 0, 1], "token": [5, 0, 1], "sentence": [1, 1, 1]}.items():
        store = tlkit.extract(model=model(), data=tmp_path / "a.txt", out=tmp_path / level, level=level)
        assert list(map(len, store)) == sizes


def test_a_damaged_or_newer_store_is_refused(model, tmp_path):
    store = tlkit.extract(model=model(), data=tiny.reviews(3), out=tmp_path)
    meta, cut = store.meta, (tmp_path / "features.npy").read_bytes()[:300]
    del store
    (tmp_path / "features.npy").write_bytes(cut)
    with pytest.raises(TlkitError, match="damaged"):
        tlkit.open_features(tmp_path)
    (tmp_path / "meta.json").write_text(json.dumps({**meta, "format_version": 3}))
    with pytest.raises(TlkitError, match="Upgrade tlkit"):
        tlkit.open_features(tmp_path)


def lines(path, count):
    path.write_text("".join(" ".join(row["tokens"]) + "\n" for row in tiny.tagged(count, longest=20)))
    return path


KILLED = """
import os, sys, torch, tlkit
from tlkit.features import writer

def add(self, *row, add=writer.StoreWriter.add):
    writer.SECONDS_BETWEEN_SAVES = 0 if self.examples == 8999 else 999
    add(self, *row)
    if self.examples == 11000:  # rows past the last save are on the disk, and the last of them in part
        os.kill(os.getpid(), 9)

writer.StoreWriter.add = add
torch.set_num_threads(1)
tlkit.extract(model=sys.argv[1], data=sys.argv[2], out=sys.argv[3], layers="1", device="cpu", precision="fp32")
"""


@pytest.mark.slow
def test_a_killed_job_goes_on_to_the_same_store(model, tmp_path, capsys):
    flags = {"model": model(), "data": lines(tmp_path / "a.txt", 20000), "layers": "1"}
    assert subprocess.run([sys.executable, "-c", KILLED, model(), flags["data"], tmp_path / "killed"]).returncode
    with pytest.raises(TlkitError, match="not a finished feature store"):
        tlkit.open_features(tmp_path / "killed")
    found, whole = (tlkit.extract(**flags, out=tmp_path / name).path for name in ("killed", "whole"))
    assert "Going on after the 9,000 of 20,000 examples" in capsys.readouterr().err
    assert {path.name for path in found.iterdir()} == {path.name for path in whole.iterdir()}
    for name in (*writer.FILES, "meta.json"):
        assert (found / name).read_bytes() == (whole / name).read_bytes(), name


@pytest.mark.slow
def test_what_is_held_at_once_does_not_grow_with_the_input(model, tmp_path, monkeypatch):
    """Counts the bytes that Python and NumPy hold, which is the same in every run."""
    monkeypatch.setattr(tlkit.engine.inference, "CHUNK_CHARACTERS", 2000)
    monkeypatch.setattr("tlkit.features.map.POINTS", 100)
    peaks = []
    for count in (20, 200, 2000):
        tracemalloc.start()
        tlkit.extract(model=model(), data=lines(tmp_path / "a.txt", count), out=tmp_path / str(count))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.fixture
def full_disk(monkeypatch):
    """The disk fills up once, at the 30th example."""
    add, failed = writer.StoreWriter.add, []

    def failing(self, *row):
        if self.examples == 29 and not failed:
            failed.append(1)
            raise OSError(errno.ENOSPC, "No space left on device")
        add(self, *row)

    monkeypatch.setattr(writer, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(writer.StoreWriter, "add", failing)


@pytest.mark.parametrize(
    ("change", "said"),
    [({}, "Going on after the 29 of 40"), ({"word_pool": "last"}, "starts over"), ({"data": tiny.tagged(41)}, "over")],
)
def test_after_a_full_disk_only_the_same_job_goes_on(model, tmp_path, full_disk, capsys, change, said):
    flags = {"model": model(), "data": [{**row, "doc_id": at // 7} for at, row in enumerate(tiny.tagged(40))]}
    flags["context"] = "document"
    with pytest.raises(TlkitError, match=r"No space left on device\. Make room"):
        tlkit.extract(**flags, out=tmp_path / "a")
    found, whole = (tlkit.extract(**flags | change, out=tmp_path / name) for name in "ab")
    assert said in capsys.readouterr().err
    np.testing.assert_array_equal(found.features, whole.features)


@pytest.mark.parametrize("level", ["word", "token", "sentence"])
def test_the_size_is_known_and_checked_first(model, tmp_path, monkeypatch, capsys, level):
    flags = {"model": model(), "data": tiny.reviews(99), "level": level}
    store = tlkit.extract(**flags, out=tmp_path / "a")
    assert f"store: {len(store.features):,} rows of 128 float32" in capsys.readouterr().err
    usage = shutil.disk_usage(tmp_path)._replace(free=store.features.nbytes - 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(TlkitError, match=r"The features take .* and the disk has .* free"):
        tlkit.extract(**flags, out=tmp_path / "b")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("level", ["word", "sentence"])
@pytest.mark.parametrize(("combine", "dtype"), [("none", "float16"), ("sum", "float32")])
def test_a_store_as_a_dataset(model, tmp_path, monkeypatch, level, combine, dtype):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    flags = {"model": model(), "out": tmp_path / "a", "level": level, "combine": combine, "dtype": dtype}
    for texts in (["we met", "", "in Oslo today"], ["Ana left"]):  # the second must not be the first's copy
        store = tlkit.extract(**flags, data=[{"text": text} for text in texts], overwrite=True)
        dataset = store.to_dataset()
        assert list(dataset["text"]) == texts
        expected = store[-1] if level == "word" else store[-1][0]
        np.testing.assert_array_equal(dataset.with_format("numpy")[-1]["features"], expected)
    assert level == "sentence" or dataset[0]["offsets"] == [[0, 3], [4, 8]]


@pytest.mark.parametrize("family", tiny.FAMILIES)
@pytest.mark.parametrize("level", ["word", "token"])
@pytest.mark.parametrize("split", [False, True])
def test_each_row_is_traced_to_its_characters(model, tmp_path, family, level, split):
    texts = ["  we  met Xyz, in\tOslo", "", "the bank's film"]
    rows = [{"tokens": text.split()} if split else {"text": text} for text in texts]
    store = tlkit.extract(model=model(family), data=rows, out=tmp_path, level=level)
    traced = [store.trace(row) for row in range(len(store.features))]
    for index, text in enumerate(texts):
        own = [found for found in traced if found["example"] == index]
        assert "".join(found["text"][found["start"] : found["end"]] for found in own) == "".join(text.split())
        for found in own:
            assert found[level].strip("#\u0120\u0109\u2581") == found["text"][found["start"] : found["end"]]
    assert store.empty.tolist() == [1] and store.trace(-1) == traced[-1]
