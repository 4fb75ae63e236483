"""The counts are those that each data set's authors publish."""

import pytest

import tlkit
from tests.parts import KINDS
from tlkit.data.columns import Columns
from tlkit.data.reader import Reader
from tlkit.data.tagging.tags import iob2, spans
from tlkit.metrics.scores import entity_scores
from tlkit.tasks import Ner

HEADLESS = {"CoLA": Columns(text="4", label="2"), "SMSSpamCollection": Columns(text="2", label="1")}


def read(path, shape, **options):
    return list(Reader(KINDS[shape], **options).read(path, labels=True))


@pytest.mark.parametrize(
    ("name", "sentences", "entities", "documents"),
    [
        ("conll2003/train.txt", 14041, 23499, 946),
        ("conll2003/valid.txt", 3250, 5942, 216),
        ("conll2003/test.txt", 3453, 5648, 231),
        ("wnut17/wnut17train.conll", 3394, 1975, 0),
        ("wnut17/emerging.dev.conll", 1009, 836, 0),
        ("wnut17/emerging.test.annotated", 1287, 1079, 0),
    ],
)
def test_entities(shared, name, sentences, entities, documents):
    examples = read(shared / name, "tags")
    assert (len(examples), sum(len(spans(example.label)) for example in examples)) == (sentences, entities)
    assert len({example.document for example in examples} - {None}) == documents


def test_the_original_iob1_file_reads_as_the_iob2_one(shared):
    old, new = (read(shared / name, "tags") for name in ("conll2003-iob1/eng.testa", "conll2003/valid.txt"))
    assert [(x.words, x.label, x.document) for x in old] == [(x.words, x.label, x.document) for x in new]


@pytest.mark.parametrize(
    ("pattern", "shape", "options", "rows"),
    [
        ("ud-english-ewt/en_ewt-ud-{}.conllu", "word_labels", {}, {"train.slice": 3142, "dev": 2001, "test": 2077}),
        ("glue/CoLA/{}.tsv", "class", {"columns": HEADLESS["CoLA"]}, {"train": 8551, "dev": 1043}),
        ("glue/SST-2/{}.tsv", "class", {}, {"train": 67349, "dev": 872}),
        ("glue/MRPC/{}.tsv", "class", {}, {"train": 3668, "dev": 408}),
        ("glue/STS-B/{}.tsv", "number", {}, {"train": 5749, "dev": 1500}),
        ("glue/RTE/{}.tsv", "class", {}, {"train": 2490, "dev": 277}),
        ("glue/WNLI/{}.tsv", "class", {}, {"train": 635, "dev": 71}),
        ("glue/QNLI/{}", "class", {}, {"train.slice.jsonl": 8999, "train.layout-sample.tsv": 32, "dev.tsv": 5463}),
        ("glue/MNLI/{}.jsonl", "class", {}, {"train.slice": 8999, "dev_matched": 9815}),
        ("glue/MNLI/{}.tsv", "class", {}, {"train.layout-sample": 48}),
        ("glue/QQP/{}.tsv", "class", {}, {"train.slice": 23496, "train.layout-sample": 32}),
        ("dont-stop-pretraining/citation_intent/{}.jsonl", "class", {}, {"train": 1688, "dev": 114, "test": 139}),
        ("dont-stop-pretraining/sciie/{}.jsonl", "class", {}, {"train": 3219, "dev": 455, "test": 974}),
        ("sms-spam/{}", "class", {"columns": HEADLESS["SMSSpamCollection"]}, {"SMSSpamCollection": 5574}),
        ("sms-spam/{}", "class", {"columns": Columns("v2", label="v1"), "encoding": "cp1252"}, {"spam.csv": 5572}),
        (
            "goemotions/{}.tsv",
            "classes",
            {"columns": Columns("1", label="2")},
            {"train": 43410, "dev": 5426, "test": 5427},
        ),
    ],
)
def test_rows(shared, pattern, shape, options, rows):
    for name, count in rows.items():
        examples = read(shared / pattern.format(name), shape, **options)
        assert len(examples) == count and all(example.label is not None for example in examples)
        if "goemotions" in pattern:
            assert len({label for example in examples for label in example.label}) == 28
            assert not any(
                '""' in example.text[1:-1] and example.text[0] == '"' == example.text[-1] for example in examples
            )
        if name == "spam.csv":
            assert sum(bool(example.remarks) for example in examples) == 50


def test_scores_are_conllevals(shared):
    gold, found = (
        [x.label for x in read(shared / "conlleval/output.txt", "tags", columns=Columns(label=column))]
        for column in "34"
    )
    assert all(tags == iob2(spans(tags), len(tags)) for tags in found)
    scores = entity_scores([Ner.items({"tags": x, "gold": y}) for x, y in zip(found, gold, strict=True)])
    assert [round(100 * scores[name], 2) for name in ("precision", "recall", "f1")] == [68.83, 80.83, 74.35]
    assert (scores["entities"], sum(len(spans(tags)) for tags in found)) == (459, 539)
    by_type = {kind: round(100 * row["f1"], 2) for kind, row in scores["by_type"].items()}
    assert by_type == {"ADJP": 0, "ADVP": 52.63, "NP": 71.16, "PP": 90.36, "SBAR": 44.44, "VP": 73.8}


@pytest.mark.parametrize(
    ("name", "task", "examples", "labels"),
    [
        *((name, "ner", 3, {"PER": 2, "LOC": 3}) for name in ("word_per_row.csv", "numbered.conll", "io.conll")),
        ("bmes.conll", "ner", 1, {"LOC": 1}),
        ("thai_two.jsonl", "ner", 1, {"PER": 1, "LOC": 1}),
        *((name, "spans", 1, {"PER": 1}) for name in ("spacy_pairs.json", "one_object.json")),
        ("ls_taxonomy.json", "ner", 2, {"PER": 2, "LOC": 2}),
        ("spacy_cats.jsonl", "classify", 2, {"DOCS": 1, "OTHER": 1}),
        ("fasttext.txt", "classify", 4, {"good": 2, "bad": 2}),
        ("folders", "classify", 4, {"neg": 2, "pos": 2}),
    ],
)
def test_layouts_that_people_have(shared, name, task, examples, labels):
    found = tlkit.check(task, train=shared.parent / "inputs" / name)["splits"]["train"]
    assert (found["examples"], found["labels"]) == (examples, labels)


@pytest.mark.slow
def test_litbank_has_all_its_entities(shared):
    lines = [
        {x.partition("\t")[2] for x in path.read_text().splitlines()} for path in (shared / "litbank").glob("*.ann")
    ]
    found = tlkit.check("spans", train=shared / "litbank")["splits"]["train"]
    assert (found["examples"], sum(found["labels"].values())) == (100, sum(map(len, lines)))
