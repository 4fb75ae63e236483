"""The sets on which an embedder is scored."""

from typing import Any

from tlkit.config.fields import are_paths
from tlkit.data.examples import Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.retrieval.collection import Collection, beir_folder, splits_of
from tlkit.data.retrieval.judged import Judged
from tlkit.data.splits.finding import Splits
from tlkit.data.splits.several import named_sets
from tlkit.errors import TlkitError


def asks_for_vectors(settings: Any) -> bool:
    """Tell whether the data is for search, in which case any model is scored by its vectors."""
    sources = settings.data if are_paths(settings.data) else [settings.data]
    return settings.corpus is not None or settings.queries is not None or any(map(beir_folder, sources))


def vector_sets(settings: Any, kind: LabelKind) -> dict[str, Split]:
    """Read each set by its name. With no --split, a folder in BEIR's layout gives dev, or else test."""

    def judgements(source: Any) -> Any:
        if (folder := splits_of(source)) is source:
            return source
        splits, may_choose = Splits(folder), "split" not in settings.model_fields_set
        found = (splits.get("dev") or splits.get("test")) if may_choose else None
        return found or splits.require(settings.split)

    data = list(map(judgements, settings.data)) if are_paths(settings.data) else judgements(settings.data)
    sources = named_sets(data, settings.split, settings.config, kind, settings.out)
    return {name: with_answers(Collection(settings, x).read(x, "the data")) for name, x in sources.items()}


def with_answers(split: Split) -> Split:
    """Refuse classes of which no text has another to find."""
    is_lonely = isinstance(split, Judged) and split.has_classes
    if is_lonely and len({name for query in split for name in query.label}) == sum(1 for _ in split):
        raise TlkitError(f"No two texts of {split.name} have the same class. Name the answers with --pair-column.")
    return split
