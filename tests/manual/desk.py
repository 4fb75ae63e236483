"""A folder with every file that the manual's examples name. Tiny models lie in folders named as on the Hub."""

import json
import shutil

import pandas as pd

import tlkit
from tests import tiny
from tlkit.tasks.glue import GLUE

TEST_ROWS = 3
CLASSIFIER = "AutoModelForSequenceClassification"
MODELS = {
    "FacebookAI/roberta-base": ["roberta"],
    "google-bert/bert-base-cased": ["bert"],
    "google/bert_uncased_L-2_H-128_A-2": ["bert"],
    "sentence-transformers/all-MiniLM-L6-v2": ["bert", "AutoModel"],
    "intfloat/e5-small-v2": ["bert", "AutoModel"],
    "facebook/bart-large-mnli": ["bert", CLASSIFIER, ["contradiction", "neutral", "entailment"]],
    "dslim/bert-base-NER": ["bert", "AutoModelForTokenClassification", ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]],
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": ["distilbert", CLASSIFIER, ["NEGATIVE", "POSITIVE"]],
    "distilbert/distilbert-base-cased-distilled-squad": ["distilbert", "AutoModelForQuestionAnswering"],
    "openai-community/gpt2": ["gpt2"],
    "google-t5/t5-small": ["t5"],
    "google/flan-t5-small": ["t5"],
}


def topics(count, seed=0):
    return pd.DataFrame(tiny.reviews(count, seed, ("bad", "good", "dull")))


def furnish(root):
    for name, design in MODELS.items():
        deep = {"num_hidden_layers": 12} if name == "google-bert/bert-base-cased" else {}
        tiny.save_model(root / name, *design, **deep)
    for write in (_sentence_model, _texts, _tables, _tagged, _glue, _questions, _translations, _collection):
        write(root)


def earlier_runs(root):
    """Those that a page uses and another page makes."""
    roberta = {"model": root / "FacebookAI/roberta-base", "max_steps": 2}
    tlkit.finetune("ner", train=root / "train.txt", out=root / "runs/ner", **roberta)
    tlkit.glue(data=root / "glue_data", tasks="mrpc", out=root / "runs/glue", **roberta)
    for name in ("topics", "lora", "large"):
        tlkit.finetune("classify", train=root / "train.csv", dev=root / "dev.csv", out=root / "runs" / name, **roberta)


def _lines(path, lines):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _sentence_model(root):
    for name in ("sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"):
        tiny.as_embedder(root / name)


def _texts(root):
    names = ("domain", "texts", "papers", "sentences", "letters", "notes", "reports", "corpus", "folder-of-files/a")
    for seed, name in enumerate(names):
        _lines(root / f"{name}.txt", [f"{text} by the river bank" for text in topics(20, seed).text])


def _tables(root):
    for seed, name in enumerate(("train", "dev", "test", "reviews", "texts")):
        topics(15, seed).to_csv(root / f"{name}.csv", index=False)
    for seed, name in enumerate(("train", "dev", "test")):
        polar = pd.DataFrame(tiny.reviews(8, seed, ("0", "1"))).rename(columns={"text": "sentence"})
        polar.to_csv(root / f"{name}.tsv", sep="\t", index=False)
        topics(15, seed).to_csv(root / f"{('tickets', 'held-out', 'new-tickets')[seed % 3]}.csv", index=False)
        _lines(root / f"topics/{name}.jsonl", map(json.dumps, topics(9, seed).to_dict("records")))
        _lines(root / f"folder-of-splits/{name}.jsonl", map(json.dumps, tiny.reviews(9, seed, ("0", "1", "2"))))
    _lines(root / "SMSSpamCollection", [f"{x['label']}\t{x['text']}" for x in tiny.reviews(20, 0, ("ham", "spam"))])
    topics(60, 7)[["text"]].to_csv(root / "pool.csv", index=False)
    _lines(root / "classes.txt", ["bad", "good", "dull=nothing happens"])
    topics(15, 8).assign(purpose=["train", "train", "train", "train", "dev"] * 3).to_csv(
        root / "filled.csv", index=False
    )
    _lines(root / "senses.csv", ["text,word", "the bank closed,bank"])


def _tagged(root):
    for seed, name in enumerate(("train", "valid", "test")):
        tiny.write_conll(root / f"{name}.txt", tiny.tagged(20, seed))
        (root / "conll2003").mkdir(exist_ok=True)
        shutil.copy(root / f"{name}.txt", root / "conll2003")
    for at, row in enumerate(tiny.nested(12)):
        _lines(root / f"annotated/{at}.txt", [row["text"]])
        lines = (f"T{n}\t{kind} {a} {b}\t{row['text'][a:b]}" for n, (a, b, kind) in enumerate(row["spans"], 1))
        _lines(root / f"annotated/{at}.ann", lines)
    tiny.write_conll(root / "all.conll", tiny.tagged(20))
    _lines(root / "related.jsonl", map(json.dumps, tiny.related(20)))
    _lines(root / "names.csv", ["name,type", *(f"{x},PER" for x in tiny.PEOPLE), *(f"{x},LOC" for x in tiny.PLACES)])
    _lines(root / "pool.txt", [" ".join(row["tokens"]) for row in tiny.tagged(40, 9)])
    for seed, name in enumerate(("train", "dev")):
        lines = []
        for row in tiny.tagged(12, seed):
            for at, word in enumerate(row["tokens"], 1):
                lines.append(f"{at}\t{word}\t_\t{'PROPN' if word.istitle() else 'X'}" + "\t_" * 6)
            lines.append("")
        _lines(root / f"{name}.conllu", lines)


def _glue(root):
    for name, task in GLUE.items():
        for seed, split in enumerate(("train", "dev", "test")):
            rows = tiny.reviews(TEST_ROWS if split == "test" else 6, seed, task.labels or (0.5, 4.5))
            pairs = [x if name in ("cola", "sst2") else {**x, "pair": "we met"} for x in rows]
            _lines(root / "glue_data" / name / f"{split}.jsonl", map(json.dumps, pairs))
    shutil.copytree(root / "glue_data", root / "nyu-mll/glue")


def _questions(root):
    for seed, (name, unanswerable) in enumerate([("train-v2.0", 0.3), ("dev-v2.0", 0.3), ("dev-v1.1", 0)]):
        paragraphs = [
            {"context": row.pop("context"), "qas": [{"id": str(at), **row}]}
            for at, row in enumerate(tiny.questions(10, seed, unanswerable=unanswerable))
        ]
        _lines(root / f"{name}.json", [json.dumps({"data": [{"title": "A", "paragraphs": paragraphs}]})])


def _translations(root):
    for seed, name in enumerate(("train", "val", "test")):
        rows = pd.DataFrame(tiny.rewrites(6, seed))
        _lines(root / f"{name}.en", rows.source)
        _lines(root / f"{name}.de", rows.target)


def _collection(root):
    corpus = tiny.write_beir(root / "collection", 20, 6) / "corpus.jsonl"
    rows = tiny.read_jsonl(shutil.copy(corpus, root / "documents.jsonl"))
    pd.DataFrame({"question": row["title"], "doc_id": row["_id"]} for row in rows).assign(
        answer=[row["text"] for row in rows]
    ).to_csv(root / "questions.csv", index=False)


def _swag(root):
    """Its files have the names that other pages give to a classifier's."""
    for seed, name in enumerate(("train", "val")):
        rows = [
            {"sent1": text, "sent2": "we", **{f"ending{x}": tiny.FILLER[x] for x in range(4)}, "label": at % 4}
            for at, text in enumerate(topics(8, seed).text)
        ]
        pd.DataFrame(rows).to_csv(root / f"{name}.csv")


def _parts_of_speech(root):
    for seed, name in enumerate(("train", "dev")):
        sentences = (row["tokens"] for row in tiny.tagged(12, seed))
        blocks = ("".join(f"{x} {'PROPN' if x.istitle() else 'X'}\n" for x in words) for words in sentences)
        _lines(root / f"{name}.conll", blocks)


def _judged_questions(root):
    """An answer is only a document's id."""
    rows = pd.read_csv(root / "questions.csv")
    rows.assign(answer=rows.doc_id).drop(columns="doc_id").to_csv(root / "questions.csv", index=False)


OWN_FILES = {
    "guides/search": _judged_questions,
    "guides/word-vectors": _parts_of_speech,
    "reference/multiple-choice": _swag,
}
