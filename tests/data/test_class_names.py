"""--labels, as people type and save it."""

import openpyxl
import pytest

from tlkit import TlkitError
from tlkit.data.class_names import in_words, read_class_names, wordless

CLASSES = {"billing": "charges, refunds", "no": "", "café": "a = b"}
FILES = {
    "a.txt": "billing=charges, refunds\n\n no \ncafé = a = b\n",
    "tabs.txt": "\ufeffbilling\tcharges, refunds\r\nno\r\ncafé\ta = b",
    "a.csv": 'label,description\nbilling,"charges, refunds"\nno,\ncafé,a = b\n',
    "excel.csv": "\ufeffName;Description\r\nbilling;charges, refunds\r\nno;\r\ncafé;a = b\r\n",
    "bare.csv": 'billing,"charges, refunds"\nno,\ncafé,a = b\n',
    "wide.csv": 'id,description,label\n1,"charges, refunds",billing\n2,,no\n3,a = b,café\n',
    "other.csv": 'class,explanation\nbilling,"charges, refunds"\nno,\ncafé,a = b\n',
    "a.tsv": "billing\tcharges, refunds\nno\t\ncafé\ta = b\n",
    "a.json": '{\n\t"billing": "charges, refunds",\n\t"no": "",\n\t"caf\\u00e9": "a = b"\n}',
    "a.yaml": "billing: charges, refunds\nno:\ncafé: a = b\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_file_gives_the_same_classes(tmp_path, name):
    (path := tmp_path / name).write_bytes(FILES[name].encode())
    assert list(read_class_names([str(path)]).items()) == list(CLASSES.items())


def test_a_workbook_a_list_and_a_mapping_give_them_too(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Class", "Description"), *CLASSES.items()]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for given in ([str(tmp_path / "a.xlsx")], ["billing=charges, refunds", "no", "café=a = b"], CLASSES):
        assert read_class_names(given) == CLASSES


@pytest.mark.parametrize(
    ("name", "text"), [("a.csv", "label\nx y\nz\n"), ("a.csv", "x y\nz\n"), ("a.txt", "label\nx y\nz")]
)
def test_a_header_is_no_class(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    assert list(read_class_names([str(path)])) == ["x y", "z"]


def test_slips_and_other_layouts_give_the_classes_that_were_meant(tmp_path):
    assert list(read_class_names(["a,", "b,", "c"])) == ["a", "b", "c"]
    for name, text, expected in [
        ("a.csv", "id,label\n0,x\n1,y\n", {"x": "", "y": ""}),
        ("b.csv", "name\nx\ny\n", {"x": "", "y": ""}),
        ("a.json", '{"x": null, "y": null}', {"x": "", "y": ""}),
        ("a.txt", "x: one\ny: two: three", {"x": "one", "y": "two: three"}),
        ("b.txt", "x: one\nx: two", {"x: one": "", "x: two": ""}),
    ]:
        (tmp_path / name).write_text(text)
        assert read_class_names([str(tmp_path / name)]) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["a,b"], "is one class, and no file"),
        (["a=b"], "needs 2 or more classes"),
        (["classes.txt"], "classes.txt does not exist"),
        (["a", "A"], "the same name"),
        (["a=x", "b=X"], "the same words"),
        (["a", "=b"], "has no name"),
        (["a", "b" * 3000], "over 2,000 characters"),
    ],
)
def test_mistakes_are_named(given, message):
    with pytest.raises(TlkitError, match=message):
        read_class_names(given)


def test_names_become_words():
    names = {"card_declined": "", "PlayMusic": "", "iPhone": "", "3": "sports"}
    assert list(in_words(names).values()) == ["card declined", "Play Music", "iPhone", "sports"]


@pytest.mark.parametrize(
    "names", [["0", "1"], ["A", "B", "C"], ["LABEL_0", "LABEL_1"], ["class a", "class b"], ["c1", "c2"]]
)
def test_codes_are_no_words(names):
    assert wordless(in_words(dict.fromkeys(names, ""))) == names


@pytest.mark.parametrize("names", [["yes", "no"], ["w2", "taxes", "income"], ["好", "坏"], ["C", "Java", "Python"]])
def test_words_are_no_codes(names):
    assert not wordless(in_words(dict.fromkeys(names, "")))
