"""`tlkit extract`."""

from contextlib import nullcontext
from typing import Any

from tlkit.config.fields import Location
from tlkit.config.recipes import stored_values
from tlkit.config.settings import EmbedderSettings, ExtractSettings
from tlkit.console import is_first_process, say
from tlkit.data.sources import Reader
from tlkit.engine.team import current_team
from tlkit.features import store
from tlkit.files import output_folder
from tlkit.jobs.census import census, check_context
from tlkit.jobs.embedder import Embedder, refuse_pairs
from tlkit.jobs.identity import check_same_input
from tlkit.jobs.launch import launch
from tlkit.reports.card import public_name
from tlkit.reports.record import versions


def extract(**flags: Any) -> store.FeatureStore:
    """Stream contextual vectors into a feature store, and open it. The keywords are the command's flags."""
    settings = ExtractSettings.parse(flags)
    launch(_extract, settings)
    if not is_first_process() and not (settings.out / store.META).exists():
        return None  # type: ignore[return-value]  # this machine does not share the folder
    return store.open_features(settings.out)


def _extract(settings: ExtractSettings) -> None:
    files = [store.FEATURES, store.OFFSETS, store.ROWS]
    folder = output_folder(settings.out, marker=store.META, writes=files, overwrite=settings.overwrite)
    with folder if current_team().writes else nullcontext() as staging:
        source = Reader.of("unlabelled", settings).read(settings.data, labels=False, split=settings.split)
        count = census(source, labels=False)
        refuse_pairs(count.pairs)
        check_context(settings.context, count, source.name)
        say(f"data: {source.name}: {count.examples:,} examples ({source.found})")
        embedder = Embedder(**settings.model_dump(include=set(EmbedderSettings.model_fields)))
        checkpoint, layers = embedder.checkpoint, ", ".join(map(str, embedder.layers))
        features = f"{settings.combine} of layers {layers}, {settings.context} context"
        say(f"model: {checkpoint.name}: {features}, on {embedder.runtime}")
        check_same_input(checkpoint, source)
        meta = {
            "model": public_name(checkpoint.name, Location(hub=True)),
            "revision": checkpoint.revision,
            "layers": embedder.layers,
            "combine": settings.combine,
            "level": settings.level,
            "context": settings.context,
            "max_length": embedder.max_length,
            "precision": embedder.runtime.precision,
            "settings": stored_values(settings, settings.out),
            "versions": versions(),
        }
        rows = embedder.stream(source, settings.level, count.examples)
        if staging:
            store.write_store(staging, rows, embedder.width, settings.dtype, meta)
        else:
            next(rows, None)  # only the process that writes gets any, so this does all of another's share
