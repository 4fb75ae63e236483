"""Exact nearest neighbours among the rows of a feature store, and the vector of a query for them."""

from pathlib import Path
from typing import Any

import numpy as np

from tlkit.data.inputs import as_examples
from tlkit.data.tables import kinds
from tlkit.data.tables.phrase_spans import checked_span, occurrences
from tlkit.errors import TlkitError, quoted

NUMBERS_AT_A_TIME = 2**20
METRICS = ("cosine", "dot", "euclidean")
SHAPING = ("combine", "word_pool", "sentence_pool", "span_pool", "normalize", "dimensions")  # beside layers and window


def scores_of(rows: np.ndarray, query: np.ndarray, metric: str) -> np.ndarray:
    """Return the similarity of each row to the query, which for a distance is its negative."""
    if metric == "euclidean":
        return -np.linalg.norm(rows - query, axis=1)
    products = np.einsum("ij,j->i", rows, query)  # Unlike BLAS, it gives equal rows equal scores wherever they stand.
    if metric == "dot":
        return products
    return products / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)) * np.linalg.norm(query), 1e-30)


def best_rows(store: Any, query: np.ndarray, count: int, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` most similar rows and their scores. Of equal ones, the earlier comes first."""
    rows, scores, total = np.zeros(0, np.int64), np.zeros(0), len(store.features)
    step = max(1, NUMBERS_AT_A_TIME // query.size)
    for start in range(0, total, step):
        block = store.read_rows(slice(start, start + step)).astype(np.float64).reshape(-1, query.size)
        rows = np.concatenate([rows, start + np.arange(len(block))])
        scores = np.concatenate([scores, scores_of(block, query.ravel().astype(np.float64), metric)])
        if len(rows) > 2 * count or start + step >= total:
            kept = np.argsort(-scores, kind="stable")[:count]
            rows, scores = rows[kept], scores[kept]
    return rows, scores


def stored_models(store: Path, meta: dict[str, Any], *, checks: bool = True) -> list[str]:
    """Return the names of the models that a store was made with."""
    names = [given] if isinstance(given := meta["settings"]["model"], str) else given
    names = [str(store.resolve() / name) if name.startswith(".") else name for name in names]
    if checks and (gone := [x for x in names if Path(x).is_absolute() and not Path(x).exists()]):
        raise TlkitError(
            f"The store's model is no longer at {Path(gone[0]).resolve()}. Name its place with --model, or model=."
        )
    return names


def open_embedder(store: Path, meta: dict[str, Any], **changes: Any) -> Any:
    """Return an `Embedder` that gives vectors as those of the store are, and refuse a model that has changed since."""
    if fixed := sorted(changes.keys() & {*SHAPING, "layers"}):
        raise TlkitError(
            f"A query gets the store's own `{fixed[0]}`, as other vectors can't be compared with its rows."
        )
    stored, models = meta["settings"], meta.get("models", [{}])
    names = stored_models(store, meta, checks="model" not in changes)
    flags: dict[str, Any] = {name: meta[name] for name in SHAPING if name in meta}
    flags |= {"model": names, "quiet": True, "max_length": stored["max_length"]}
    if "prompt" not in changes and "prompt_name" not in changes:
        flags |= {name: stored.get(name) for name in ("prompt", "prompt_name")} if "models" in meta else {"prompt": ""}
    if len(names) == 1 and "model" not in changes and not Path(names[0]).is_dir():
        flags["revision"] = meta["revision"]
    if meta["sentence_pool"] != "model" and (len(names) == 1 or stored["layers"] != "last4"):
        flags["layers"] = meta["layers"] if len(names) == 1 else stored["layers"]
    from tlkit.features.embedder import Embedder  # A store opens without PyTorch.

    embedder = Embedder(**flags | changes)
    for encoder, model in zip(embedder.encoders, models, strict=False):
        if len(embedder.encoders) != len(models) or (
            model and encoder.pretrained.source_fingerprint() != model["fingerprint"]
        ):
            raise TlkitError(f"{encoder.pretrained.name} is not the model that {store} was made with, or has changed.")
    return embedder


def query_vector(embedder: Any, meta: dict[str, Any], query: Any, word: str | None, span: Any) -> np.ndarray:
    """Return the vector of a text or a list of words or, in a store of smaller units, that of its `word` or `span`."""
    level, (example,) = meta["level"], as_examples([query], kinds.UNLABELLED)
    text = example.text
    if word is not None and span is not None:
        raise TlkitError("Give either `word` or `span`.")
    if level in ("sentence", "passage"):
        if word is not None or span is not None:
            raise TlkitError("This store has a vector for each text. Leave out `word` and `span`.")
        if not isinstance(query, str):
            raise TlkitError("This store has a vector for each text. Give one text, and ask again for each other.")
        return embedder.sentences([query])[0]
    start, end = checked_span(span, text, "span") if span is not None else _place(text, word, meta)
    if level == "span":
        return embedder.spans([query], [(start, end)])[0]
    places = embedder.tasks(level)[0].meaning(example)["offsets"]
    inside = [at for at, (first, after) in enumerate(places) if first < end and after > start]
    if not inside or (level == "word" and len(inside) > 1):
        raise TlkitError(f"{quoted(text[start:end])} is {len(inside)} {level}s, and this store has a vector for each.")
    return (embedder.words if level == "word" else embedder.tokens)([query])[0][inside[0]]


def _place(text: str, word: str | None, meta: dict[str, Any]) -> tuple[int, int]:
    targets = [word] if word is not None else meta["settings"].get("target") or text.split()[: len(text.split()) == 1]
    if not targets:
        raise TlkitError(f'This store has a vector for each {meta["level"]}. Say which is meant, as in word="bank".')
    if len(places := occurrences(text, targets, match_case=False)) != 1:
        raise TlkitError(
            f"{quoted(text)} holds {quoted(' or '.join(targets))} {len(places)} times. Name a word that it holds once, "
            "or give span=(start, end)."
        )
    return places[0]
