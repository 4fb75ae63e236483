import pytest
from hypothesis import given
from hypothesis import strategies as st

import tlkit
from tlkit.data.entities import of_label
from tlkit.data.formats.standoff.brat import write_brat
from tlkit.data.formats.standoff.pubtator import write_pubtator
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds

TEXT = "\U0001d4d0 note \U0001f600\nThe bank in\nOslo met Zo\xeb.\n"
MENTIONS = [("ORG", "The bank in", "Oslo"), ("LOC", "Oslo"), ("PER", "Zo\xeb")]
UNITS = {"points": len, "utf-16": lambda x: len(x.encode("utf-16-le")) // 2, "bytes": lambda x: len(x.encode())}


def read(path, kind=kinds.SPANS, labels=True):
    return list(Reader(kind).read(path, labels=labels))


def shown(example):
    return [(kind, " ".join(example.text[start:end].split())) for start, end, kind in example.label]


def with_labels(examples):
    return [(x, x.text, of_label(x.label)) for x in examples]


def as_predicted(examples):
    return [
        (x, {"text": x.text, "entities": [dict(zip(("start", "end", "label"), y, strict=True)) for y in x.label]})
        for x in examples
    ]


def place(text, part, size):
    return size(text[: text.index(part)]), size(text[: text.index(part)] + part)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    ("saved", "counted"),
    [(TEXT, TEXT), *((x + TEXT.replace("\n", "\r\n"), y) for x in ("", "\ufeff") for y in (None, TEXT))],
)
def test_brat_survives_a_round_trip_however_it_counts(tmp_path, unit, saved, counted):
    lines = []
    for at, (kind, *parts) in enumerate(MENTIONS, 1):
        places = ";".join("{} {}".format(*place(counted or saved, part, UNITS[unit])) for part in parts)
        lines.append(f"T{at}\t{kind} {places}\t{' '.join(parts)}\n")
    (tmp_path / "a.txt").write_bytes(saved.encode())
    (tmp_path / "a.ann").write_text("".join(lines) + "R1\tIn Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\tsure\n\n")
    examples = read(tmp_path / "a.ann")
    assert shown(examples[0]) == [(kind, " ".join(parts)) for kind, *parts in MENTIONS]
    write_brat(tmp_path / "out", as_predicted(examples))
    assert (tmp_path / "out/a.txt").read_bytes() == saved.encode()
    assert (tmp_path / "out/a.ann").read_text() == "".join(lines)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("unit", UNITS)
def test_pubtator_survives_a_round_trip(tmp_path, unit, ending):
    title, abstract = "\U0001f600 Oslo | a", "Zo\xeb has a fever."
    places = [(*place(f"{title} {abstract}", x, UNITS[unit]), x) for x in ("Oslo", "Zo\xeb", "fever")]
    text = f"71|t|{title}\n71|a|{abstract}\n" + "".join(f"71\t{a}\t{b}\t{x}\tThing\t-\n" for a, b, x in places)
    text += "\n72|t|None.\n72|a|\n\n"
    with_relation = text.replace("\n\n72", "\n71\tCID\tD1\tD2\n\n72")
    (tmp_path / "a.txt").write_bytes(with_relation.replace("\n", ending).encode())
    examples = read(tmp_path / "a.txt")
    assert [shown(x) for x in examples] == [[("Thing", x) for _, _, x in places], []]
    write_pubtator(tmp_path / "b.pubtator", with_labels(examples))
    assert (tmp_path / "b.pubtator").read_text() == text
    assert [x.text for x in read(tmp_path / "a.txt", kinds.ENTITIES, labels=False)] == [x.text for x in examples]


@given(
    st.lists(st.sampled_from(["a", "\U0001f600", " ", "\r\n", "\n", "\t", "|", "\u2028", "7"]), min_size=1), st.data()
)
def test_any_text_keeps_its_entities_in_both_formats(tmp_path_factory, pieces, data):
    text, folder = "x" + "".join(pieces), tmp_path_factory.mktemp("any")
    visible = [at for at, character in enumerate(text) if not character.isspace()]
    pairs = data.draw(st.lists(st.tuples(*[st.sampled_from(visible)] * 2), max_size=3))
    examples = read(
        [
            {
                "text": text,
                "spans": [
                    {"start": min(x), "end": max(x) + 1, "text": text[min(x) : max(x) + 1], "label": "X"} for x in pairs
                ],
            }
        ]
    )
    write_brat(folder / "brat", as_predicted(examples))
    write_pubtator(folder / "a.pubtator", with_labels(examples))
    assert read(folder / "brat")[0].label == read(folder / "a.pubtator")[0].label == examples[0].label


@pytest.mark.parametrize(
    ("line", "message"),
    [("T1\tPER 1 4\tAna", r'a.ann line 1: characters 1 to 4 .*"na ".*"Ana"'), ("PER 0 3 Ana", "not a BRAT line")],
)
def test_a_bad_annotation_is_named(tmp_path, line, message):
    (tmp_path / "a.txt").write_text("Ana left")
    (tmp_path / "a.ann").write_text(line)
    with pytest.raises(tlkit.TlkitError, match=message):
        read(tmp_path)
    assert read(tmp_path, labels=False)[0].text == "Ana left"


def test_an_entity_with_a_gap_is_left_out_and_counted(tmp_path):
    (tmp_path / "a.txt").write_text("left and right arm")
    (tmp_path / "a.ann").write_text("T1\tX 0 4;15 18\tleft arm\n")
    (example,) = read(tmp_path)
    assert shown(example) == [] and "has a gap" in example.remarks[0].message


def test_predictions_go_back_into_the_tool(tmp_path, tagger):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/a.txt").write_bytes("\U0001f600 we met\r\nthen Ana left\r\n".encode())
    (tmp_path / "in/b.txt").write_text("")
    out = tlkit.predict(model=tagger, data=tmp_path / "in", out=tmp_path / "brat")
    assert "PER 15 18\tAna\n" in (out / "sub/a.ann").read_text() and (out / "b.ann").read_text() == ""
    assert tlkit.evaluate(model=tagger, data=out)["f1"] == 1
    written = tlkit.predict(model=tagger, data=tmp_path / "in", out=tmp_path / "a.pubtator")
    assert "sub/a.txt\t15\t18\tAna\tPER\t-\n" in written.read_text()
    tlkit.predict(model=tagger, data=tmp_path / "in", out=out, overwrite=True)
    (out / "b.ann").write_text("#1\tAnnotatorNotes\n")
    with pytest.raises(tlkit.TlkitError, match="has been edited"):
        tlkit.predict(model=tagger, data=tmp_path / "in", out=out, overwrite=True)
    with pytest.raises(tlkit.TlkitError, match=r"b\.txt"):
        tlkit.predict(model=tagger, data=tmp_path / "in", out=tmp_path / "in", overwrite=True)
