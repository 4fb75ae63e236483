import json

import numpy as np
import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_store_opens_with_numpy_alone(model, tmp_path, dtype):
    rows, out = tiny.tagged(3000), tmp_path / "store"  # more than one chunk
    store = tlkit.extract(model=model(), data=tiny.write_conll(tmp_path / "a.txt", rows), out=out, dtype=dtype)
    features, offsets = np.load(out / "features.npy"), np.load(out / "offsets.npy")
    assert features.dtype == dtype
    assert np.diff(offsets).tolist() == [len(row["tokens"]) for row in rows]
    assert tiny.read_jsonl(out / "rows.jsonl") == [{"words": row["tokens"]} for row in rows]
    for at in (0, 1700, -1):
        np.testing.assert_allclose(store[at], tlkit.Embedder(model()).words([rows[at]["tokens"]])[0], atol=3e-3)
    assert isinstance(store.features, np.memmap)
    assert store.meta.items() >= {"format_version": 1, "layers": [1, 2, 3, 4], "width": 128}.items()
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
    (tmp_path / "meta.json").write_text(json.dumps({**meta, "format_version": 2}))
    with pytest.raises(TlkitError, match="Upgrade tlkit"):
        tlkit.open_features(tmp_path)
