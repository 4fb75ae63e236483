"""A list of names gives the same names however it is kept."""

import json

import pandas
import pytest

from tlkit import TlkitError
from tlkit.data.names import Match, Matcher, read_names

PEOPLE, PLACES = ["Ana Ruiz", "Omar", "Ingrid", "Tariq", "Zoë"], ["Oslo", "New York"]
NAMES = {"PER": PEOPLE, "LOC": PLACES}
ROWS = [(name, kind) for kind, own in NAMES.items() for name in own]
FILES = {
    "long.csv": "\ufeffID;Name;Type\r\n" + "".join(f"{at};{x} ;{y}\r\n" for at, (x, y) in enumerate(ROWS)),
    "bare.csv": "".join(f"{x},{y}\n" for x, y in ROWS),
    "turned.txt": "".join(f"{y}\t{x}\n" for x, y in ROWS),
    "other.csv": "Begriff,Art\n" + "".join(f"{x},{y}\n" for x, y in ROWS),
    "wide.csv": "PER,LOC\n" + "".join(f"{x},{y}\n" for x, y in zip(PEOPLE, [*PLACES, "", "", ""], strict=True)),
    "aliases.csv": "name,type,synonyms\nAna Ruiz,PER,Omar; Ingrid|Tariq\nZoë,per,\nOslo,LOC,New  York\n",
    "patterns.jsonl": "".join(f'{{"label": "{y}", "pattern": "{x}"}}\n' for x, y in ROWS),
    "titled.csv": "Our list,\n,\nname,type\n" + "".join(f"{x},{y}\n" for x, y in ROWS),
    "words.jsonl": "".join(
        json.dumps({"label": y, "pattern": [{"TEXT": word} for word in x.split()]}) + "\n" for x, y in ROWS
    ),
    "types.json": str(NAMES).replace("'", '"'),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_any_layout(tmp_path, name):
    (tmp_path / name).write_text(FILES[name], "utf-8", newline="")
    assert read_names(tmp_path / name, "utf-8") == NAMES


def test_a_workbook_a_frame_and_a_file_for_each_type(tmp_path):
    (frame := pandas.DataFrame(ROWS, columns=["Entity", "Category"])).to_excel(tmp_path / "names.xlsx", index=False)
    (folder := tmp_path / "lists").mkdir()
    for kind, own in NAMES.items():
        (folder / f"{kind}.txt").write_text("\n\n".join(own), "utf-8")
    (folder / "README.md").write_text("Our lists")
    with pandas.ExcelWriter(tmp_path / "sheets.xlsx") as book:
        for kind, own in NAMES.items():
            pandas.DataFrame({"name": own, "country": "NO"}).to_excel(book, sheet_name=kind, index=False)
    for given in (
        tmp_path / "names.xlsx",
        tmp_path / "sheets.xlsx",
        frame,
        dict(ROWS),
        folder,
        sorted(folder.glob("*.txt")),
    ):
        assert read_names(given, "utf-8") == NAMES
    assert read_names(NAMES, "utf-8", {"PER": "person", "LOC": "O"}) == {"person": PEOPLE}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Ana,A\nOslo,B\n", "name and type"),
        ("Wer,Wo\nAna,Oslo\nOmar,Oslo\nZoë,Rom\nAl,Rom\n", "name and type"),
        ("name,type\nAna,\n", "line 2: .Ana. has no type"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, text, cause):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(TlkitError, match=cause):
        read_names(tmp_path / "names.csv", "utf-8")


def test_the_longest_name_matches_however_its_words_are_divided():
    names = {"LOC": ["New York", "Bush", "São-Tomé"], "ORG": ["New York Times", "Bush"], "DRUG": ["aspirin"]}
    words = [
        "the",
        "NEW",
        "YORK",
        "Times",
        "in",
        "New",
        "York",
        ",",
        "a",
        "bush",
        ",",
        "Bush",
        ",",
        "São",
        "-",
        "Tomé",
        ",",
        "Aspirin",
        "New",
    ]
    found = [
        Match(1, 4, ("ORG",)),
        Match(5, 7, ("LOC",)),
        Match(11, 12, ("LOC", "ORG")),
        Match(13, 16, ("LOC",)),
        Match(17, 18, ("DRUG",)),
    ]
    assert Matcher(names, has_capitals=True)(words) == found
    assert Matcher(names, has_capitals=False)(["bush"]) == [Match(0, 1, ("LOC", "ORG"))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ana,PER\nOslo,LOC\n", {"PER": ["Ana"], "LOC": ["Oslo"]}),
        ("Person,City\nAna,Oslo\nOmar,Oslo\nZoë,Oslo\n", {"Person": ["Ana", "Omar", "Zoë"], "City": ["Oslo"]}),
        ("PER,ORG,Dish\nAna,IBM,pho\nOmar,,\n", {"PER": ["Ana", "Omar"], "ORG": ["IBM"], "Dish": ["pho"]}),
        ("Dish,Wine\npho,rioja\n", {"Dish": ["pho"], "Wine": ["rioja"]}),
        ("Drugs\naspirin\n", {"Drugs": ["aspirin"]}),
    ],
)
def test_a_short_table_is_told_by_the_names_of_its_types(tmp_path, text, expected):
    (tmp_path / "list.csv").write_text(text, "utf-8")
    assert read_names(tmp_path / "list.csv", "utf-8", types=["dish", "wine"]) == expected
