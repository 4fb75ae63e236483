import datetime

import pytest
import xlsxwriter

from tlkit import TlkitError
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for at, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write_formula(number, at, cell[0], None, cell[1])
                    else:
                        sheet.write(number, at, cell)
    return path


def read(path, **options):
    return [(example.text, example.label) for example in Reader(kinds.CLASS, **options).read(path, labels=True)]


def test_a_sheet_as_people_keep_it(tmp_path):
    rows = [["Reviews"], [], [None, "Text ", "Label"], [None, "007", 1], [], [None, 12, " spam "]]
    rows += [[None, datetime.date(2024, 1, 2), 2.0], [None, "a\r\nb", "None"]]
    expected = [("007", "1"), ("12", "spam"), ("2024-01-02", "2"), ("a\nb", "None")]
    assert read(workbook(tmp_path / "a.xlsx", empty=[], data=rows)) == expected


def test_cells_in_columns_with_no_name_are_treated_as_in_csv(tmp_path):
    rows = [["label", "text"], ["x", "we met", " then left", 3]]
    assert read(workbook(tmp_path / "a.xlsx", data=rows)) == [("we met, then left,3", "x")]
    with pytest.raises(TlkitError, match=r'row 2 has cells after "label" in columns that have no name'):
        read(workbook(tmp_path / "a.xlsx", data=[["text", "label"], ["we met", " then left", "x"]]))


def test_a_formula_gives_its_result_and_a_text_taken_for_one_is_kept(tmp_path):
    rows = [["text", "label"], [("=great film", "#NAME?"), ('=IF(1,"good")', "good")], ["b", "x"], ["c", ("=1+1", 2)]]
    assert read(workbook(tmp_path / "a.xlsx", data=rows)) == [("=great film", "good"), ("b", "x"), ("c", "2")]


def test_one_of_several_sheets_must_be_named(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[["text", "label"], ["a", "x"]], June=[["text", "label"], ["b", "y"]])
    with pytest.raises(TlkitError, match=r'"May", "June"\. Choose one with --sheet'):
        read(path)
    with pytest.raises(TlkitError, match='Did you mean "June"'):
        read(path, sheet="Jnue")
    assert read(path, sheet="June") == [("b", "y")]


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    path = workbook(tmp_path / "a.xlsx", about=[["Read me first"]], data=[["text", "label"], ["a", "x"]])
    assert read(path) == [("a", "x")]
