"""`tlkit find`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tlkit.config.retrieval import FindSettings
from tlkit.console import quietly, say, warn
from tlkit.data.columns import Columns
from tlkit.data.examples import Example
from tlkit.data.formats.writers import JSON_LINES, TABLES, write_rows
from tlkit.data.retrieval.documents import QUERY, read_texts
from tlkit.errors import TlkitError, listing, quoted
from tlkit.features.columns import own_columns
from tlkit.features.store import FeatureStore, open_features
from tlkit.jobs.signatures import with_settings
from tlkit.reports.results import Predictions
from tlkit.runs.folder import result_file

FOR_THE_MODEL = ("model", "device", "trust_remote_code")


@with_settings("find")
def find(**flags: Any) -> Predictions | Path:
    """Search a store, or list its near copies. Return a row for each find or, with `out`, the file that holds them."""
    settings = FindSettings.parse(flags)
    out, endings = settings.out, [*JSON_LINES, *TABLES]
    if out and out.suffix.lower() not in endings:
        raise TlkitError(f"End --out in one of {listing(endings)}, not {quoted(out.suffix)}.")
    with quietly(settings.quiet), result_file(out, settings, overwrite=settings.overwrite) if out else nullcontext():
        store = open_features(str(settings.store))
        rows = _copies(store, settings.min_score) if settings.duplicates else _hits(store, settings)
        if not out:
            return Predictions(rows)
        write_rows(out, lambda: rows, _header(store, settings))
        return out


def _header(store: FeatureStore, settings: FindSettings) -> list[str]:
    """Return the columns of a table in which nothing was found."""
    own = [*(own_columns(store.example(0)) if len(store) else ())]
    if settings.duplicates:
        return ["group", "score", "example", *own, "text"]
    return ["query", "rank", "score", "cosine", "example", *own, "passage", "start", "end", "text"]


def _copies(store: FeatureStore, least: float | None) -> list[dict[str, Any]]:
    groups = store.duplicates(least)
    counted = f"{len(groups):,} group{'s' * (len(groups) != 1)}"
    say(f"{sum(map(len, groups)):,} of {len(store):,} texts have a near copy, in {counted}.")
    return [row for group in groups for row in group]


def _hits(store: FeatureStore, settings: FindSettings) -> list[dict[str, Any]]:
    queries = list(map(Example, settings.text or ()))
    if settings.data is not None:
        given = list(read_texts(QUERY, settings.data, settings, Columns(settings.text_column)))
        if len(queries := [query for query in given if query.text.strip()]) < len(given):
            warn(f"{len(given) - len(queries):,} of the {len(given):,} queries are blank, and find nothing.")
    flags = settings.model_dump(include=set(FOR_THE_MODEL), exclude_defaults=True)
    found = store.search(
        [x.text for x in queries], settings.top_k, method=settings.method, query_prompt=settings.query_prompt, **flags
    )
    if missed := [query.text for query, hits in zip(queries, found, strict=True) if not hits]:
        warn(f"Nothing was found for {listing(missed, 3)}.")
    return [
        ({"query_id": query.id} if query.id else {}) | {"query": query.text} | hit
        for query, hits in zip(queries, found, strict=True)
        for hit in hits
    ]
