import pytest

from tlkit import TlkitError
from tlkit.data.columns import Columns
from tlkit.data.formats.parallel import aligned
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

PAIRS = [("a, b", "x\ty"), ('"c', "007")]


def read(source, **columns):
    return [(x.text, x.label) for x in Reader(kinds.TARGET, columns=Columns(**columns)).read(source, labels=True)]


def files(folder, sources, targets):
    for name, text in (("a.en", sources), ("a.de", targets)):
        (folder / name).write_bytes(text.encode())
    return aligned(folder / "a.en", folder / "a.de")


def test_every_layout_gives_the_same_examples(tmp_path):
    assert read(files(tmp_path, '\ufeffa, b\r\n\r\n"c\r\n\r\n', "x\ty\n\n007")) == PAIRS
    (tmp_path / "bars.txt").write_text('a, b ||| x\ty\n\n"c|||007\n')
    assert read(tmp_path / "bars.txt") == PAIRS
    assert read([{"document": source, "summary": target} for source, target in PAIRS]) == PAIRS
    assert read([{"translation": {"de": de, "en": en}} for en, de in PAIRS], text="en", label="de") == PAIRS


def test_faults_are_named(tmp_path):
    with pytest.raises(TlkitError, match=r"a\.en has 2 lines and .*a\.de has 1"):
        read(files(tmp_path, "a\nb\n", "x\n"))
    with pytest.raises(TlkitError, match="--train-target"):
        read(tmp_path / "a.en")
    (tmp_path / "bars.txt").write_text("a ||| b\nc || d\n")
    with pytest.raises(TlkitError, match="line 2: expected a source"):
        read(tmp_path / "bars.txt")
    with pytest.raises(TlkitError, match="could each be meant"):
        read([{"source": "the news", "text": "a", "target": "b"}])


def test_the_public_files(shared):
    assert len(read(aligned(shared / "multi30k/train.en.gz", shared / "multi30k/train.de.gz"))) == 29_000
    assert len(read(aligned(shared / "regex/src.txt", shared / "regex/targ.txt"))) == 10_000
    assert len(read(shared / "geoquery/geography.uw.test.txt")) == 280
