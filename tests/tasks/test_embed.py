"""Training and scoring embedders, with sentence-transformers and ir-measures as the judges."""

import ir_measures
import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses, modules

import tlkit
from tests import parts, tiny
from tlkit import TlkitError
from tlkit.training.embedding import teacher
from tlkit.training.embedding.objectives import DOCUMENT, InBatch

TEXTS = ["we met Ana in Oslo", "very good"]
ONE_STEP = {"dev": "none", "max_steps": 1, "dropout": 0, "warmup": 0}
DISTINCT = [
    {"query": x, "answer": f"{y} good", "negative": f"{y} bad"} for x, y in zip(tiny.PEOPLE, tiny.PLACES, strict=True)
]


@pytest.fixture(scope="module")
def beir(tmp_path_factory):
    return tiny.write_beir(tmp_path_factory.mktemp("beir"), 130)


@pytest.fixture(scope="module")
def sbert(model, tmp_path_factory):
    torch.manual_seed(0)
    stack = [modules.Transformer(model(), max_seq_length=48), modules.Pooling(32, "cls"), modules.Dense(32, 16)]
    folder, prompts = tmp_path_factory.mktemp("sbert"), {"query": "the ", "document": "a film "}
    SentenceTransformer(modules=stack, device="cpu", prompts=prompts).save(str(folder), create_model_card=False)
    return folder


@pytest.mark.slow
def test_the_scores_are_those_of_ir_measures(sbert, beir, tmp_path):
    scores, judge = tlkit.evaluate(model=sbert, data=beir, out=tmp_path), SentenceTransformer(str(sbert), device="cpu")
    corpus, queries = (tiny.read_jsonl(beir / f"{name}.jsonl") for name in ("corpus", "queries"))
    lines = map(str.split, (beir / "qrels/test.tsv").read_text().splitlines()[1:])
    qrels = [ir_measures.Qrel(query, document, int(grade)) for query, document, grade in lines]
    measures = {
        "ndcg_at_10": ir_measures.nDCG @ 10,
        "recall_at_100": ir_measures.R @ 100,
        "mrr_at_10": ir_measures.RR @ 10,
    }

    def judged(rankings):
        run = {x["_id"]: {id: -rank for rank, id in enumerate(ids)} for x, ids in zip(queries, rankings, strict=True)}
        found = ir_measures.calc_aggregate(measures.values(), qrels, run)
        return pytest.approx({name: found[measure] for name, measure in measures.items()})

    store = tlkit.extract(model=sbert, data=beir, level="passage", out=tmp_path / "store", map=False)
    texts = [query["text"] for query in queries]
    cosines = judge.similarity(judge.encode_query(texts), judge.encode_document(list(store.texts())))
    assert {x: scores[x] for x in measures} == judged(
        [corpus[at]["_id"] for at in row] for row in cosines.argsort(descending=True)
    )
    for method in ("bm25", "hybrid"):
        rankings = ([hit["_id"] for hit in hits] for hits in store.search(texts, 100, method=method))
        assert {name: scores[method][name] for name in measures} == judged(rankings)
        assert scores[method]["intervals"].keys() == measures.keys() == scores["intervals"].keys()
    assert "worst answered" in (tmp_path / "report.html").read_text()


def test_any_model_is_scored_on_search_and_compared_over_queries(model, classifier, embedder, beir):
    found = tlkit.compare(model(), classifier, embedder, data=beir, by="hybrid_ndcg_at_10")
    assert found["examples"] == 20 and found["systems"][2]["interval"][0] < found["systems"][2]["interval"][1]
    assert found["systems"][2]["mean"] == pytest.approx(
        tlkit.evaluate(model=embedder, data=beir)["hybrid"]["ndcg_at_10"]
    )


def test_a_text_is_no_answer_to_itself(embedder):
    rows = [{"text": text, "label": text[0]} for text in ("bank bank", "bank", "film film", "film")]
    scores = tlkit.evaluate(model=embedder, data=rows)
    assert (scores["ndcg_at_10"], scores["recall_at_100"], scores["bm25"]["mrr_at_10"]) == (1, 1, 1)
    assert tlkit.evaluate(model=embedder, data=[{"query": "bank", "answer": "Bank"}])["mrr_at_10"] == 1


def their_step(folder, loss, columns, prompts, labels=None):
    judge = SentenceTransformer(str(folder), device="cpu").eval()
    features = [judge.preprocess(texts, prompt=judge.prompts[x]) for texts, x in zip(columns, prompts, strict=False)]
    (value := loss(judge)(features, labels)).backward()
    return value.item(), judge[0].auto_model.embeddings.word_embeddings.weight.grad.flatten()


def our_step(folder, rows, out, **flags):
    with parts.recording() as steps:
        tlkit.finetune("embed", model=folder, train=rows, out=out, **ONE_STEP, **flags)
    return steps[0]["loss"], steps[0]["gradient"]


@pytest.mark.parametrize("matryoshka", [False, True])
def test_triplets_have_the_loss_and_gradient_of_sentence_transformers(sbert, tmp_path, matryoshka):
    def loss(judge):
        ranking = losses.MultipleNegativesRankingLoss(judge)
        return losses.MatryoshkaLoss(judge, ranking, [16, 8, 4], [1 / 3] * 3) if matryoshka else ranking

    columns = [[row[name] for row in DISTINCT] for name in DISTINCT[0]]
    value, gradient = their_step(sbert, loss, columns, ["query", "document", "document"])
    found = our_step(sbert, DISTINCT, tmp_path, matryoshka=matryoshka)
    assert found[0] == pytest.approx(value, rel=1e-4) and parts.distance(found[1][: len(gradient)], gradient) < 1e-3


def test_scored_pairs_have_the_loss_and_gradient_of_sentence_transformers(sbert, tmp_path):
    rows = [
        {"sentence1": x["query"], "sentence2": x["answer"], "score": y}
        for x, y in zip(DISTINCT, (0.5, 3, 3, 1), strict=True)
    ]
    *columns, scores = ([row[name] for row in rows] for name in rows[0])
    value, gradient = their_step(sbert, losses.CoSENTLoss, columns, ["query"] * 2, torch.tensor(scores))
    found = our_step(sbert, rows, tmp_path)
    assert found[0] == pytest.approx(value, rel=1e-4) and parts.distance(found[1][: len(gradient)], gradient) < 1e-3


@pytest.mark.parametrize(
    "rows",
    [
        [{"query": "Ana", "answer": "Oslo"}, {"query": "Omar", "answer": "oslo "}],
        [{"query": "Ana", "answer": "Oslo"}, {"query": "Ana", "answer": "Lima"}],
        [{"query": "Ana", "answer": "Oslo"}, {"query": "Oslo", "answer": "Ana"}],
    ],
)
def test_copies_and_known_answers_are_no_negatives(embedder, tmp_path, monkeypatch, rows):
    """With equal vectors, a query's loss is the logarithm of the number of documents that it picks from."""
    choices, loss_of = {}, InBatch.loss_of

    def counting(self, first, second, device):
        for query in first:
            loss = loss_of(self, query[None], second, device)(torch.zeros(1, 1), torch.zeros(len(second), 1))
            choices[query[0]] = round(loss.exp().item())
        return loss_of(self, first, second, device)

    monkeypatch.setattr(InBatch, "loss_of", counting)
    our_step(embedder, [*rows, {"query": "a film", "answer": "very good"}], tmp_path)
    *alike, unrelated = (choices[query] for query in sorted(choices))
    assert set(alike) == {2} and unrelated >= 2


def test_classmates_are_no_negatives(embedder, tmp_path):
    rows = [{"text": text, "label": "a"} for text in ("Ana", "Omar", "Tariq")] + [{"text": "b", "label": "b"}]
    assert our_step(embedder, rows, tmp_path)[0] == 0


def test_mined_negatives_are_near_documents_that_are_not_judged_right(embedder, tmp_path, monkeypatch):
    seen, arranged = [], InBatch.arranged
    monkeypatch.setattr(InBatch, "arranged", lambda self, *x: seen.append((self, arranged(self, *x))) or seen[-1][1])
    corpus = [{"text": f"{word} {other}"} for word in ("bank", "film") for other in tiny.WORDS]
    rows = [{"query": "bank", "answer": "bank Ana"}]
    assert our_step(embedder, rows, tmp_path, corpus=corpus, mine_negatives=3)[0] > 0
    objective, windows = seen[0]
    assert [window.targets[0] for window in windows] == [0, *[DOCUMENT] * 4] and len(objective.mined[0]) == 27
    assert (
        np.mean(objective.mined[0] < len(tiny.WORDS)) > 0.6
        and not objective.alike[[0], objective.groups[objective.mined[0]]].any()
    )


@pytest.mark.slow
@pytest.mark.parametrize("start", ["plain", "sbert"])
def test_a_run_learns_and_opens_in_sentence_transformers_with_the_same_vectors(model, sbert, tmp_path, start):
    flags = {"model": sbert if start == "sbert" else model("roberta"), "query_prompt": "then ", "learning_rate": 3e-3}
    run = tlkit.finetune("embed", **flags, train=tiny.asked(600), test=tiny.asked(60, 1), epochs=3, out=tmp_path)
    assert run.metrics["dev"]["gain"]["verdict"] == "better" and "better" in (tmp_path / "README.md").read_text()
    assert run.metrics["dev"]["ndcg_at_10"] - run.metrics["before"]["ndcg_at_10"] == pytest.approx(
        run.metrics["dev"]["gain"]["difference"]
    )
    judge = SentenceTransformer(str(tmp_path), device="cpu")
    np.testing.assert_allclose(tlkit.Embedder(run).sentences(TEXTS), expected := judge.encode(TEXTS), atol=1e-5)
    np.testing.assert_allclose(
        [x["vector"] for x in tlkit.load(run, input_type="query").predict(TEXTS)], judge.encode_query(TEXTS), atol=1e-5
    )
    assert judge.prompts["query"] == "then " and np.linalg.norm(expected, axis=1) == pytest.approx(1)
    assert tlkit.load(run).predict([TEXTS])[0]["score"] == pytest.approx(
        judge.encode_query(TEXTS).prod(0).sum(), abs=1e-5
    )
    short = tlkit.Embedder(run, dimensions=4).sentences(TEXTS)
    np.testing.assert_allclose(short, judge.encode(TEXTS, truncate_dim=4), atol=1e-5)


@pytest.mark.slow
def test_classes_gather_and_scored_pairs_are_ordered(embedder, tmp_path):
    flags = {"model": embedder, "learning_rate": 3e-3, "max_steps": 40}
    run = tlkit.finetune("embed", **flags, train=tiny.reviews(200), out=tmp_path / "classes")
    assert run.metrics["before"]["ndcg_at_10"] < run.metrics["dev"]["ndcg_at_10"] > 0.95
    rows = [
        {"text": x, "pair": y, "score": float(i == j)}
        for i, x in enumerate(tiny.PEOPLE)
        for j, y in enumerate(tiny.PLACES)
    ]
    run = tlkit.finetune("embed", **flags, train=rows, dev="none", test=rows, out=tmp_path / "scores")
    assert run.metrics["test"]["spearman"] > 0.7 and run.metrics["test"]["unseen"]["examples"] == 0


@pytest.mark.slow
def test_a_corpus_alone_teaches_and_no_judgement_is_read_for_it(embedder, beir, tmp_path):
    run = tlkit.finetune("embed", model=embedder, data=beir, epochs=4, out=tmp_path / "run")
    assert run.metrics["dev"]["ndcg_at_10"] > run.metrics["before"]["ndcg_at_10"] and "held out" in run.notes()[-1]
    assert run.metrics["test"]["ndcg_at_10"] == pytest.approx(tlkit.evaluate(model=run, data=beir)["ndcg_at_10"])
    alone = tlkit.finetune("embed", model=embedder, corpus=beir / "corpus.jsonl", epochs=4, out=tmp_path / "alone")
    assert torch.equal(parts.weights(run), parts.weights(alone)) and "--test" in alone.notes()[-1]


def test_a_model_that_got_worse_is_not_saved(embedder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(teacher, "taught_vectors", lambda texts, vectors: vectors[:1].repeat(len(vectors), 0))
    run = tlkit.finetune("embed", model=embedder, corpus=tiny.documents(60), learning_rate=0.1, epochs=2, out=tmp_path)
    assert (
        "holds the weights that it started from" in capsys.readouterr().err
        and run.metrics["dev"]["gain"]["difference"] == 0
    )
    start = tlkit.Embedder(embedder, sentence_pool="model", normalize=True)
    np.testing.assert_allclose(tlkit.Embedder(run).sentences(TEXTS), start.sentences(TEXTS), atol=1e-6)


def test_a_stopped_run_with_no_labels_goes_on_unless_its_corpus_changed(embedder, tmp_path):
    flags = {"model": embedder, "corpus": tiny.documents(30), "max_steps": 4}
    whole = tlkit.finetune("embed", **flags, out=tmp_path / "whole")
    with parts.stopping(3):
        tlkit.finetune("embed", **flags, out=tmp_path / "run")
    with pytest.raises(TlkitError, match="changed"):
        tlkit.finetune("embed", **flags | {"corpus": tiny.documents(31)}, out=tmp_path / "run")
    assert torch.equal(parts.weights(tlkit.finetune("embed", **flags, out=tmp_path / "run")), parts.weights(whole))


@pytest.mark.slow
def test_adapt_says_what_helped_and_probe_which_checkpoint(model, embedder, tmp_path):
    flags = {"train": tiny.asked(200), "dev": tiny.asked(60, 1), "learning_rate": 3e-3, "max_steps": 30, "seeds": 1}
    run = tlkit.adapt("embed", model=embedder, **flags, out=tmp_path / "adapted")
    systems = {x["name"]: x for x in run.metrics["comparison"]["systems"]}
    assert list(systems) == ["base", "labels", "corpus", "both"] and systems["labels"]["verdict"] == "better"
    assert "hybrid_ndcg_at_10" in " ".join(run.notes()) and run.metrics["best"] in ("labels", "both")
    assert tlkit.adapt("embed", model=embedder, **flags, out=run).metrics == run.metrics
    ranked = tlkit.probe("embed", model=[model(), tmp_path / "none", run], dev=flags["dev"], out=tmp_path / "probe")
    assert [(row["model"], "error" in row) for row in ranked.metrics["models"]][::2] == [
        ("adapted", False),
        ("none", True),
    ]
    assert ranked.metrics["comparison"]["systems"][1]["verdict"] == "worse" and ranked.tables()[0][3][0] == "BM25 alone"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "--corpus"),
        ({"train": [{"text": "a"}]}, "are a --corpus"),
        ({"corpus": [{"text": "a b"}]}, "fewer than two"),
        ({"corpus": tiny.documents(9), "matryoshka": True}, "needs labels"),
        ({"train": DISTINCT, "best_by": "spearman"}, "not one of"),
        ({"train": DISTINCT, "refit": True}, "does not apply"),
        ({"train": [{"text": x, "label": x} for x in "abc"], "dev": "none"}, "belongs with it"),
        ({"train": [{"query": "a", "answer": "b"}], "dev": "none"}, "nothing to tell apart"),
        ({"train": [{"query": x, "answer": "d"} for x in "abc"], "dev": "none"}, "nothing to tell apart"),
        ({"train": [{"sentence1": x, "sentence2": "d", "score": 0.5} for x in "abc"], "dev": "none"}, "same score"),
    ],
)
def test_what_cannot_be_meant_is_refused(embedder, tmp_path, flags, cause):
    with pytest.raises(TlkitError, match=cause):
        tlkit.finetune("embed", model=embedder, out=tmp_path, **flags)


@pytest.mark.slow
@pytest.mark.parametrize("data", [{"train": tiny.asked(12)}, {"corpus": tiny.documents(6)}])
def test_two_processes_train_as_one(embedder, tmp_path, data):
    flags = {"model": embedder, **data, "dev": "none", "test": tiny.asked(9, 1), "max_steps": 3, "dropout": 0}
    flags |= {"precision": "fp32", "device": "cpu", "adam_epsilon": 1e-3, "learning_rate": 1e-2}
    one, two = (tlkit.finetune("embed", **flags, processes=x, out=tmp_path / str(x)) for x in (1, 2))
    assert parts.distance(parts.weights(two), parts.weights(one)) < 1e-4
    assert two.metrics["test"]["ndcg_at_10"] == pytest.approx(one.metrics["test"]["ndcg_at_10"])


def test_the_name_of_the_answers_column_changes_no_interval(embedder):
    corpus = [{"id": f"d{at}", "text": row["text"]} for at, row in enumerate(tiny.documents(12))]
    asked = [(f"{corpus[at % 12]['text'][:30]} {at}", f"d{at % 3}") for at in range(40)]
    by_id, by_answer = (
        tlkit.evaluate(model=embedder, data=[{"question": x, name: y} for x, y in asked], corpus=corpus)["intervals"]
        for name in ("doc_id", "answer")
    )
    assert by_id == by_answer
