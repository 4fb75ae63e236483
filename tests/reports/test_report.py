import re
from html.parser import HTMLParser

import pytest
from sklearn.metrics import confusion_matrix

import tlkit
from tests import tiny
from tlkit.engine.progress import Progress
from tlkit.reports.record import read_record
from tlkit.tasks.table import TASKS

MARKUP = '<script>alert(1)</script><img src=x onerror="y">'


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((run.path / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_a_collapsed_run_says_so_beside_the_majority_baseline(model, tmp_path, capsys):
    labels = ["good"] * 7 + ["bad"] * 3
    data = {"train": tiny.reviews(200, labels=labels), "dev": tiny.reviews(50, 1, labels)}
    run = tlkit.finetune("classify", model=model(), **data, learning_rate=0.3, epochs=1, warmup=0, out=tmp_path)
    message = (
        rf"collapsed to one class, .*accuracy is {run.metrics['dev']['accuracy']:.2f} against .* baseline's 0.70\b"
    )
    for text in (capsys.readouterr().err, Page(run).text, (tmp_path / "README.md").read_text()):
        assert re.search(message, text)


def test_a_run_that_learned_gets_no_warning(classifier, tagger):
    assert [read_record(run.path).entries()["collapse"] for run in (classifier, tagger)] == [None, None]
    rare = [{"label": x, "gold": x} for x in ["usual"] * 995 + ["rare"] * 5]
    assert TASKS["classify"].report.collapse(rare) is None and TASKS["classify"].report.collapse(rare[:9]) is None
    assert TASKS["ner"].report.collapse([{"tags": ["O"], "gold": ["B-PER"]}]) == "to no entities"
    assert TASKS["regress"].report.collapse([{"score": 2.0, "gold": x} for x in (1, 3)]) == "to one value, about 2"


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress", "ner", "tag"])
def test_the_page_is_self_contained_and_users_text_stays_text(plots, model, tmp_path, task):
    labels = {"classify": [MARKUP, "b"], "multilabel": [[MARKUP, "b"], ["c"]], "regress": [1, 2]}.get(task)
    if labels:
        rows = [{"text": f"{MARKUP} {at}", "label": labels[at % 2]} for at in range(12)]
    else:
        rows = [{"tokens": [MARKUP, str(at), "x"], "tags": ["B-<script>", "O", "B-<script>"]} for at in range(12)]
    dev = [{**row, "label": labels[1]} if labels else {**row, "tags": ["O"] * 3} for row in rows] + rows
    run = tlkit.finetune(
        task.replace("multilabel", "classify"), model=model(), train=rows, dev=dev, epochs=3, out=tmp_path
    )
    page = Page(run)
    assert MARKUP in page.text and "majority baseline" in page.text
    assert "script" not in dict(page.tags) and not any("onerror" in attributes for _, attributes in page.tags)
    assert all(x[name].startswith("data:") for _, x in page.tags for name in ("src", "href") if name in x)
    assert "<script" not in (tmp_path / "README.md").read_text()
    assert ("mark" in dict(page.tags)) == (labels is None)


def test_confusions_and_the_order_of_errors():
    rows = [{"label": x, "gold": y, "score": at / 10} for at, (x, y) in enumerate(zip("aabbca", "abbcca", strict=True))]
    _, confusions, errors = TASKS["classify"].report.sections(rows)
    assert confusions.matrix["names"] == ["a", "b", "c"]
    assert confusions.matrix["counts"] == confusion_matrix(list("abbcca"), list("aabbca")).tolist()
    assert [error["score"] for error in errors.errors] == ["0.3", "0.1"]
    row = {"gold": ["B-PER", "I-PER", "B-LOC"], "tags": ["B-PER", "O", "B-ORG"], "confidence": [0.99, 0.6, 0.8]}
    kinds, confusions, errors = TASKS["ner"].report.sections([row | {"words": ["Ana", "Lee", "Oslo"]}])
    assert [line[:2] for line in kinds.tables[0][1:] if line[1] != "0"] == [["boundary", "1"], ["type", "1"]]
    assert confusions.matrix["names"] == ["PER", "LOC", "ORG", "(none)"]
    assert confusions.matrix["counts"] == [[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]]
    assert [error["confidence"] for error in errors.errors] == ["0.8"]


def test_the_loss_curve_of_a_long_run_is_short_and_even():
    progress = Progress()
    for step in range(1, 10_001):
        progress.trace(step, float(step))
    points = progress.summary()["losses"]
    assert points[:2] == [[128, 64.5], [256, 192.5]] and len(points) == 79 and points[-1][0] == 10_000
