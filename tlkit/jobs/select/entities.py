"""`tlkit select` for entities: suggestions from a tagger or a list of names, for BRAT and Label Studio."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tlkit.config.selection import SelectSettings
from tlkit.console import say
from tlkit.data.entities import in_characters
from tlkit.data.examples import Example, Split
from tlkit.data.formats.standoff.brat import CONFIGURATION, write_brat
from tlkit.data.formats.standoff.counting import Document
from tlkit.data.formats.writers import jsonable
from tlkit.data.names import Matcher, described, has_capitals, read_names
from tlkit.data.reader import Reader
from tlkit.data.tables import kinds
from tlkit.data.tables.sheets import PURPOSE, SUGGESTED
from tlkit.data.tagging.tags import Span, split_tag
from tlkit.data.text.language import text_sample
from tlkit.data.text.words import Splitter
from tlkit.engine.model_choice import Need
from tlkit.files import atomic_file
from tlkit.jobs.select.opinions import Opinions, sentence_vectors
from tlkit.prediction.predictor import Predictor
from tlkit.tasks.base.entity_task import entity

BRAT, LABEL_STUDIO = "", ".json"


def read_pool(settings: SelectSettings) -> tuple[Split, Split]:
    """Return the pool, and the texts that are labelled already. Words that came split are joined."""
    pool = Reader.of(kinds.UNLABELLED, settings).read(settings.data, labels=False, split=settings.split)
    reader = Reader(kinds.SPANS, encoding=settings.encoding)
    labelled = Split("train", list) if settings.train is None else reader.read(settings.train, labels=None)
    return replace(pool, read=lambda: (replace(x, words=None, document=None) for x in pool)), labelled


def entity_opinions(
    settings: SelectSettings, tagger: Predictor | None, labelled: list[Example], pool: list[Example]
) -> tuple[Opinions, list[str]]:
    """Return the opinions, and the types to choose from."""
    embed = sentence_vectors(settings, tagger, Need("embedder"), text_sample(pool))
    vectors, known = (embed(example.text for example in rows) for rows in (pool, labelled))
    if tagger:
        tagger.task._gives_confidence = True
        predictions = [result.prediction for result in tagger.results(pool, len(pool))]
        sureness = np.array([tagger.task.predicting.sureness(x) for x in predictions])
        types = [split_tag(label)[1] for label in tagger.labels if label != "O"]
        return Opinions(vectors, known, [x["entities"] for x in predictions], sureness), types
    names = {} if settings.names is None else read_names(settings.names, settings.encoding)
    if names:
        say(described(names))
    matcher, suggested = Matcher(names, has_capitals=has_capitals([example.text for example in pool])), []
    for example in pool:
        found = (Span(x.types[0], x.start, x.end) for x in matcher(Splitter().words(example)))
        suggested.append([entity(example.text, x, 1.0) for x in in_characters(found, Splitter().places(example))])
    return Opinions(vectors, known, suggested), list(names)


def write_for_brat(folder: Path, picked: list[tuple[str, dict[str, Any]]], types: list[str]) -> None:
    """Write a folder for each purpose. Files are named by their rank and their row of the pool."""
    for purpose in sorted({row[PURPOSE] for _, row in picked}):
        (folder / purpose).mkdir()
        documents = (
            (
                Example(text, source=Document(id=f"{rank:05}-row-{row['row']}")),
                {"text": text, "entities": row[SUGGESTED]},
            )
            for rank, (text, row) in enumerate(picked, 1)
            if row[PURPOSE] == purpose
        )
        write_brat(folder / purpose, documents, types)
        (folder / purpose / CONFIGURATION).replace(folder / CONFIGURATION)  # BRAT looks in the folders above.


def write_for_label_studio(path: Path, picked: list[tuple[str, dict[str, Any]]]) -> None:
    """Write tasks with predictions, for the tool's own template, whose control is `label` and whose text is `text`."""
    tasks = []
    for text, row in picked:
        result = [
            {"id": f"e{at}", "from_name": "label", "to_name": "text", "type": "labels", "score": x["score"]}
            | {"value": {"start": x["start"], "end": x["end"], "text": x["text"], "labels": [x["label"]]}}
            for at, x in enumerate(row[SUGGESTED])
        ]
        data = {"text": text} | {
            name: x for name, x in row.items() if name not in (SUGGESTED, "label", "text") and x != text
        }
        tasks.append({"data": data, "predictions": [{"model_version": "tlkit", "result": result}]})
    with atomic_file(path) as partial:
        partial.write_text(
            json.dumps(tasks, ensure_ascii=False, indent=1, default=jsonable), "utf-8", "backslashreplace"
        )
