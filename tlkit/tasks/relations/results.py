"""How predicted relations are named, scored, shown and written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tlkit.console import warn
from tlkit.data.examples import Example, Split
from tlkit.data.relations import UNTYPED, entity_key
from tlkit.errors import TlkitError, listing
from tlkit.labels import match_names
from tlkit.metrics.entity_errors import scores_by_type
from tlkit.metrics.tallies import Item, Row
from tlkit.models.stored import StoredModel
from tlkit.reports.pages import Section
from tlkit.reports.record import Record
from tlkit.tasks.parts.label_space import LabelSpace
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import ItemReport
from tlkit.tasks.parts.scoring import Scoring

if TYPE_CHECKING:
    from tlkit.tasks.relations.task import Relations

NO_RELATION = "O"  # as a new name in --label-map
FORWARD = "first forward "
ERRORS_SHOWN = 5  # of one text


def scored_items(row: Row) -> dict[Item, float]:
    keys = list(map(entity_key, row["entities"]))
    return {Item(x["label"], (keys[x["head"]], keys[x["tail"]])): x["score"] for x in row["relations"]}


class RelationLabels(LabelSpace):
    def of_model(self, pretrained: StoredModel) -> list[str]:
        return [name.removeprefix(FORWARD) for name in pretrained.labels if name.startswith(FORWARD)]

    def outputs_of_model(self, pretrained: StoredModel) -> list[str]:
        return pretrained.labels

    def names(self, example: Example) -> Iterable[str]:
        return [label for _, _, label in example.label]

    def rename(self, label: list[list[str]], names: Mapping[str, str]) -> list[list[str]]:
        return [[head, tail, new] for head, tail, old in label if (new := names.get(old, old)) != NO_RELATION]

    def align(self, gold: Split) -> Split:
        return self.align_known(gold, sorted(set(self.task.labels) - {NO_RELATION}), "relations", "OLD=NEW")


class RelationScoring(Scoring):
    task: Relations

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        sides = [self.task.items(row | {"gold": label}) for row, label in zip(predictions, gold, strict=True)]
        counts = {"relations": sum(len(right) for _, right in sides), "by_type": scores_by_type(sides)}
        return super().score(predictions, gold) | counts

    def perfect(self, label: Any) -> dict[str, Any]:
        relations = [{"head": 2 * at, "tail": 2 * at + 1, "label": x[2], "score": 1.0} for at, x in enumerate(label)]
        return {"entities": [{"concept": key} for link in label for key in link[:2]], "relations": relations}


class RelationPredicting(Predicting):
    task: Relations
    abstains = True
    export_entries = ("pairs", "outputs")
    formats = ("",)

    def check_inputs(self, examples: Iterable[Example]) -> None:
        types = set[str]()
        for example in examples:
            if example.entities is None:
                raise TlkitError(
                    f"{example.where} has no entities. Give them beside the text, mark two with <e1> and <e2>, or name "
                    "a model that finds them with --tagger."
                )
            types.update(entity["label"] for entity in example.entities)
        known = self.task.types
        if types - {UNTYPED} and known != [UNTYPED] and not match_names(types, known):
            raise TlkitError(
                f"The entities have the types {listing(sorted(types))}, and the model knows {listing(known)}."
            )
        if known != [UNTYPED] and (new := types - match_names(types, known).keys() - self.task._untrained_types):
            self.task._untrained_types |= new
            warn(f"The model knows the types {listing(known)}, and is less often right on {listing(sorted(new))}.")

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["confidence"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        columns = [f"{end}{part}" for end in ("head", "tail") for part in ("", "_label", "_start", "_end")]
        rows = [
            [
                prediction["entities"][x[end]][part]
                for end in ("head", "tail")
                for part in ("text", "label", "start", "end")
            ]
            + [x["label"], x["score"]]
            for x in prediction["relations"]
        ]
        return [dict(zip([*columns, "relation", "score"], row, strict=True)) for row in rows or [[None] * 10]]


class RelationReport(ItemReport):
    pipeline = "token-classification"
    card_facts = ("reach",)
    answer_noun = "relation"
    error_note = "Each line has the relations that the other lacks."

    def confidence(self, row: Row) -> float:
        scores, (predicted, gold) = scored_items(row), self.task.items(row)
        return max(scores.get(item, 0.5) for item in predicted ^ gold)

    def show_error(self, row: Row) -> dict[str, Any]:
        texts, (predicted, gold) = {entity_key(x): x["text"] for x in reversed(row["entities"])}, self.task.items(row)

        def line(items: set[Item]) -> str:
            shown = (
                f"{x.label}({', '.join(texts.get(key, key) for key in x.place)})" for x in sorted(items)[:ERRORS_SHOWN]
            )
            return "; ".join(shown) or "nothing"

        return {"gold": line(gold - predicted), "predicted": line(predicted - gold)}

    def sections(self, rows: Sequence[Row]) -> list[Section]:
        unmatched = "Relations are matched by their two ends, in order. (none) is no relation between the same ends."
        return [self.confusion_section(rows, unmatched), *super().sections(rows)]

    def collapse(self, rows: Sequence[Row]) -> str | None:
        predicted, gold = map(any, zip(*map(self.task.items, rows), strict=True))
        return "to no relations" if gold and not predicted else None

    def example_input(self, record: Record) -> str:
        return '"<e1>Ada Lovelace</e1> lived in <e2>London</e2>."'
