"""Reading the data of an embedder, and choosing its open settings by the rules of docs/reference/search.md."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tlkit.config.settings import AUTO
from tlkit.console import warn
from tlkit.data.checks.counts import count_examples
from tlkit.data.examples import Example, Split
from tlkit.data.retrieval.judged import Judged
from tlkit.data.text.language import text_sample
from tlkit.engine.model_choice import Need, warn_of_language, with_model
from tlkit.engine.runtime import Runtime
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing, quoted
from tlkit.metrics.retrieval import SCORES
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import is_export
from tlkit.prediction.predictor import Predictor
from tlkit.prediction.ranking import VectorScorer
from tlkit.runs.identity import settings_digest
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.training.defaults import say_chosen
from tlkit.training.embedding.objectives import Imitating
from tlkit.training.embedding.pairs import of_judged, of_scored_pairs, vector_sizes
from tlkit.training.embedding.splits import distinct_documents, read_sets, with_held_out, with_held_out_sentences
from tlkit.training.embedding.teacher import (
    Texts,
    taught_vectors,
    taught_windows,
    training_texts,
    turned_toward,
    vectors_of,
)
from tlkit.training.lineage import Lineage, lineage_of
from tlkit.training.setup import LEAST_UNSEEN, TrainingSetup
from tlkit.training.sizes import learning_rate, smallness
from tlkit.training.static_start import starting_model
from tlkit.training.unlabelled.teacher import open_like

CORRELATIONS = ("spearman", "pearson")
LEAST_TO_CHOOSE = 50  # labelled rows of dev; with fewer, the last weights are kept
DEV_SCORES = 4
STEPS, MOST_EPOCHS = 200, 8  # with labels; a model that is no embedder yet gets three times the steps
# With no labels: the tokens that are trained on, the most of them that are distinct, and the rates for MiniLM.
TOKENS, DISTINCT_TOKENS, MOST_PASSES = 1_000_000, 800_000, 6
TAUGHT_RATE, TABLE_RATE = 4.4e-5, 2e-3
STATIC_RATE, STATIC_TABLE_RATE = 1e-3, 2e-2
START_SHARE = 0.3  # The taught model knows what BM25 does, and alone would add less to it than the starting one.


@dataclass(frozen=True)
class EmbedderSetup(TrainingSetup):
    uses_labels: bool = True
    imitated: Predictor | None = None  # the teacher

    @property
    def other_inputs(self) -> dict[str, str]:
        judged = (x for name in ("train", "dev") if isinstance(x := self.splits.get(name), Judged))
        teacher = {"teacher": self.imitated.pretrained.fingerprint()} if self.imitated else {}
        return {"documents": settings_digest(*(split.documents_digest for split in judged))} | teacher

    @cached_property
    def trained_lineage(self) -> Any:
        return self.lineage.after(self.splits["train"], has_labels=self.uses_labels)

    @cached_property
    def texts(self) -> Texts:
        """What is trained on where there are no labels."""
        return training_texts(self.task, self.splits["train"], DISTINCT_TOKENS)


def set_up_embedder(settings: Any, task_class: type[Task]) -> tuple[Any, EmbedderSetup]:
    """Check the data and make the task. Return the settings too, with the model chosen."""
    sets, corpus = read_sets(settings, task_class.label_kind)
    if settings.matryoshka and not ("train" in sets and settings.use_labels and not getattr(settings, "teacher", None)):
        raise TlkitError("--matryoshka needs labels. Give pairs as --train, or leave it out.")
    first = sets.get("train") or corpus or next(iter(sets.values()))
    texts = text_sample(first.documents if isinstance(first, Judged) else first)
    teacher = getattr(settings, "teacher", None)
    if teacher and settings.static and settings.model == AUTO and not is_export(str(teacher)):
        settings = settings.model_copy(update={"model": teacher})
    settings = with_model(settings, Need("student" if teacher else "embedder"), texts)
    pretrained = starting_model(given := PretrainedModel.of(settings), settings)
    warn_of_language(pretrained, texts)
    lineage, is_held_out = lineage_of(pretrained), "dev" not in sets and not settings.has_no_dev
    if is_held_out and "train" in sets:
        sets |= with_held_out(sets["train"], lineage.labelled)
    uses_labels = "train" in sets and settings.use_labels and not teacher
    teacher = teacher or (given.name if pretrained is not given and not uses_labels else None)
    teacher = open_like(settings, teacher, task_class) if teacher else None
    if teacher and teacher.task.name != task_class.name:
        raise TlkitError(f"--teacher {teacher.pretrained.name} is for the task {teacher.task.name}. Name an embedder.")
    lineage |= lineage_of(teacher.pretrained) if teacher else Lineage()
    if not uses_labels:
        sets |= _without_labels(
            corpus or sets.get("train") or first, holds_out="dev" not in sets and not settings.has_no_dev
        )
    splits = {name: sets[name] for name in sorted(sets, key=lambda name: (name != "train", name != "dev"))}
    counts = {name: count_examples(split, labels=False) for name, split in splits.items()}
    task = task_class(pretrained.tokens(None))
    task.initialize(data := TrainingData(splits["train"], pretrained, dict(settings)))
    names = (
        SCORES
        if isinstance(splits.get("dev", first), Judged) or (first is corpus and "dev" not in splits)
        else CORRELATIONS
    )
    if (best_by := settings.best_by or names[0]) not in names:
        raise TlkitError(f"--best-by {quoted(best_by)} is not one of {listing(names)}.")
    scorer, criterion = VectorScorer(task, Runtime.of(settings, pretrained)), task.scoring.criterion(best_by)
    setup = EmbedderSetup(
        pretrained, scorer, splits, counts, criterion, data, is_held_out, lineage=lineage, uses_labels=uses_labels
    )
    setup = replace(setup, imitated=teacher)
    return settings, _with_choosing_rows(setup) if "dev" in splits else setup


def _without_labels(source: Split, *, holds_out: bool) -> dict[str, Split]:
    if not isinstance(source, Judged) and next(iter(source), Example()).pair is not None:
        raise TlkitError(f"{source.name} has scored pairs and no documents. Give those as --corpus, or train on it.")
    documents = distinct_documents(source.documents if isinstance(source, Judged) else source)
    return with_held_out_sentences(documents) if holds_out else {"train": documents}


def _with_choosing_rows(setup: EmbedderSetup) -> EmbedderSetup:
    unseen = setup.unseen_rows("dev")
    rows = setup.counts["dev"].examples if unseen is None else int(unseen.sum())
    if unseen is not None:
        warn(f"The model is trained on {np.sum(~unseen):,} of the {len(unseen):,} dev rows, so those choose nothing.")
    is_fit = rows >= (LEAST_TO_CHOOSE if setup.uses_labels else 1 if unseen is None else LEAST_UNSEEN)
    return replace(setup, unseen_dev=unseen if is_fit else None, unfit_dev="" if is_fit else "dev has too few new rows")


def with_open_settings(settings: Any, setup: EmbedderSetup) -> tuple[Any, list[str]]:
    """Return the settings with each that was left open filled in, and the names of those."""
    task, train, pretrained = setup.task, setup.splits["train"], setup.pretrained
    smaller, in_a_step = smallness(pretrained.width, pretrained.depth), settings.batch_size or task.examples_in_a_step
    values: dict[str, Any] = {"batch_size": in_a_step, "patience": 0}
    if settings.epochs == 0:
        return settings, []
    if setup.uses_labels:
        is_judged = isinstance(train, Judged)
        rows = (
            sum(sum(map(bool, query.label.values())) for query in train)
            if is_judged
            else setup.counts["train"].examples
        )
        per_epoch = math.ceil(rows / in_a_step)
        values["learning_rate"] = learning_rate(task.learning_rate, smaller)
        values["epochs"] = min(MOST_EPOCHS, math.ceil(STEPS * (1 if pretrained.is_embedder else 3) / per_epoch))
        values["mine_negatives"] = int(isinstance(train, Judged) and train.has_corpus)
    else:
        texts = [*setup.texts.passages, *setup.texts.sentences]
        tokens, per_epoch = sum(len(ids) + 2 for ids in task.tokens.texts(texts)), math.ceil(len(texts) / in_a_step)
        values |= {"learning_rate": learning_rate(TAUGHT_RATE, smaller), "dropout": 0.0}
        values |= {} if settings.fixes_embeddings else {"embedding_rate": TABLE_RATE}
        averages = pretrained.is_embedder and not (settings.lora_rank or setup.imitated)
        values |= {"start_share": START_SHARE} if averages else {}
        values["epochs"] = max(1, min(MOST_PASSES, round(TOKENS / tokens)))
    if pretrained.is_static:
        values |= {"learning_rate": STATIC_RATE, "embedding_rate": STATIC_TABLE_RATE, "epochs": MOST_EPOCHS}
    steps = settings.max_steps or per_epoch * (settings.epochs or values["epochs"])
    values["eval_every"] = math.ceil(steps / (DEV_SCORES if setup.uses_labels else 1))
    chosen = {name: value for name, value in values.items() if getattr(settings, name) is None}
    say_chosen(
        {name: x for name, x in chosen.items() if name != "patience" and (name != "epochs" or not settings.max_steps)}
    )
    return settings.model_copy(update=chosen), list(chosen)


class _StartingModel:
    """Gives the vectors of the model that training starts from, whose weights load when they are first needed."""

    def __init__(self, setup: EmbedderSetup) -> None:
        self._setup = setup

    @cached_property
    def _network(self) -> Any:
        return self._setup.runtime.frozen(self._setup.pretrained, self._setup.task.head)

    def __call__(self, reader: Any, texts: Iterable[Example], total: int) -> Iterator[np.ndarray]:
        scorer: Any = self._setup.scorer
        return scorer.vectors(self._network, reader, texts, total)


def encode(settings: Any, setup: EmbedderSetup) -> None:
    """Give the task its objective, and the setup its windows."""
    task: Any = setup.task
    train, read, sizes = setup.splits["train"], _StartingModel(setup), vector_sizes(task.width, settings.matryoshka)
    if settings.epochs == 0:
        setup.data.store = WindowStore.of(task.encode([Example(next(iter(train)).text)], training=False))
    elif not setup.uses_labels:
        vectors = vectors_of(task, setup.texts, read)
        if teacher := setup.imitated:
            scorer = VectorScorer(teacher.task, teacher.runtime)
            own = vectors_of(teacher.task, setup.texts, partial(scorer.vectors, teacher.network))
            targets = turned_toward(own, vectors)
            teacher.unload()
        else:
            targets = taught_vectors(setup.texts, vectors)
        setup.data.store = taught_windows(task, setup.texts, setup.runtime.processes.broadcast(targets))
        task.objective = Imitating()
    elif isinstance(train, Judged):
        setup.data.store, task.objective = of_judged(task, train, sizes, settings.mine_negatives, read)
    else:
        setup.data.store, task.objective = of_scored_pairs(task, train, sizes)
