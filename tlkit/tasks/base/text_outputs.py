"""What the tasks that write a text share: how their outputs are scored and shown."""

from collections.abc import Mapping, Sequence
from typing import Any

from tlkit.data.tables import kinds
from tlkit.metrics.scores import text_scores
from tlkit.metrics.tallies import Item, Row, Tally, output_tally
from tlkit.tasks.base.task import Task
from tlkit.tasks.parts.predicting import Predicting, ranked_row
from tlkit.tasks.parts.report import CHARACTERS_SHOWN, ItemReport
from tlkit.tasks.parts.scoring import Scoring


class TextOutputsScoring(Scoring):
    truncates = True
    answers = "texts"

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"output": label, "finished": True}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["output"] for prediction in predictions], gold

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        scores = text_scores(*self.metric_inputs(predictions, gold))
        return scores | {"unfinished": sum(not prediction["finished"] for prediction in predictions)}


class TextOutputsPredicting(Predicting):
    def caveats(self, prediction: Mapping[str, Any]) -> list[str]:
        is_cut_short = prediction.get("finished") is False
        return super().caveats(prediction) + ["reached --max-new-tokens, and may be incomplete."] * is_cut_short

    def sureness(self, prediction: Mapping[str, Any]) -> float:
        return prediction["score"]

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [ranked_row(prediction, ("output", "score", "finished"))]


class TextOutputsReport(ItemReport):
    pipeline = "text2text-generation"
    answer_noun, answers_are_data = "output", True

    def show_error(self, row: Row) -> dict[str, Any]:
        return {"gold": row["gold"][:CHARACTERS_SHOWN], "predicted": row["output"]}


class TextOutputs(Task):
    """A subclass's predictions have `output`, `score` and `finished`."""

    label_kind = kinds.TARGET
    best_by = "chrf"  # BLEU is 0 for outputs of under four words
    scoring = TextOutputsScoring()
    predicting = TextOutputsPredicting()
    report = TextOutputsReport()

    @classmethod
    def items(cls, row: Row) -> tuple[set[Item], set[Item]]:
        return {Item(" ".join(row["output"].split()), 0)}, {Item(" ".join(row["gold"].split()), 0)}

    @classmethod
    def tally(cls, rows: Sequence[Row], positive: str | None = None) -> Tally:
        return output_tally([row["output"] for row in rows], [row["gold"] for row in rows])
