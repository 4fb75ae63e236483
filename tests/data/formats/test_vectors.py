import gzip

import pytest

from tlkit import TlkitError
from tlkit.data.formats.vectors import read_vectors

CLEAN = "the 0.5 -1e-2\n. . . 9 9\n. 1 2\nOslo 3 4\noslo 5 6\n1990 7 8\n\u00a0 0 1\nthe 0 0\n"
WORDS = ["The", "Oslo", "OSLO", ".", "1990", "\u00a0", "absent"]
EXPECTED = {"The": [0.5, -0.01], "Oslo": [3, 4], "OSLO": [5, 6], ".": [1, 2], "1990": [7, 8], "\u00a0": [0, 1]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", CLEAN.encode()),
        ("a.vec", ("8 2\n" + CLEAN).replace("\n", " \n").encode()),
        ("a.txt", ("\ufeff" + CLEAN.replace(" ", "\t").replace("\n", "\r\n\r\n")).encode()),
        ("a.txt.gz", gzip.compress(CLEAN.encode(), mtime=0)),
    ],
)
def test_each_way_of_saving_gives_the_same_vectors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = read_vectors(tmp_path / name, WORDS)
    assert {word: vector.tolist() for word, vector in found.items()} == {
        x: pytest.approx(y) for x, y in EXPECTED.items()
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"the 1 2\noslo 1", "line 2: expected a word and 2 numbers"),
        (b"the 1 2\noslo 1 2 3", "line 2: expected a word and 2 numbers"),
        (b"the 1 2\noslo 1 nan", "line 2"),
        (b"the 0,5 1,5", "line 1"),
        (b"the 0,5 1", "line 1"),
        (b"the 1e99 1", "too large"),
        (b"2 2\nthe \x80\x81", "not utf-8 text"),
        (b"", "none of the data's words"),
    ],
)
def test_a_bad_file_is_refused_by_line(tmp_path, content, message):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(TlkitError, match=message):
        read_vectors(tmp_path / "a.txt", WORDS)
