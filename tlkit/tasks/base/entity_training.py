"""How a tagger of entities is trained on few sentences, and how its scores become probabilities."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from tlkit.config.fields import Files, Settings
from tlkit.data.examples import Split
from tlkit.data.names import read_names
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.errors import TlkitError, listing
from tlkit.labels import match_names
from tlkit.metrics.calibration import ScoreMap
from tlkit.tasks.base.swapping import Mention, Swapping
from tlkit.tasks.base.word_task import WordTraining
from tlkit.tasks.classify.few_shot import trains_by_layer
from tlkit.tasks.parts.calibration import Calibration
from tlkit.tasks.parts.training import Length

if TYPE_CHECKING:
    from tlkit.tasks.base.entity_task import EntityTask

FEW_SENTENCES = 300
MOST_LISTED = 20_000  # names of a type that are swapped in


class EntityOptions(Settings):
    few_shot: bool | None = Field(
        None, description="Train for longer, on sentences with other names in them. Default: with few sentences."
    )
    calibrate: bool = Field(True, description="Make an entity's score the probability that it is right, as dev shows.")


class NamesOptions(Settings):
    section = "Unlabelled text"
    names: Files = Field(None, description="Known names with their types. With --unlabelled, --train is then optional.")


def listed_names(settings: Mapping[str, Any], types: list[str] | None = None) -> dict[str, list[str]]:
    """Read --names, with its types spelled as these are."""
    if settings.get("names") is None:
        return {}
    names = read_names(settings["names"], settings["encoding"], settings["label_map"], types or ())
    spelled = match_names(names, types or list(names))
    if unknown := sorted(names.keys() - spelled.keys()):
        raise TlkitError(
            f"--names has the types {listing(unknown)}, and the labelled sentences have only {listing(types or ())}. "
            "Rename them with --label-map OLD=NEW, label some of each, or remove those names."
        )
    return {spelled[kind]: own for kind, own in names.items()}


class EntityTraining(WordTraining):
    task: EntityTask
    NameOptions = NamesOptions

    @property
    def self_trains(self) -> bool:
        return self.task_class.__module__.startswith("tlkit.")

    def needs_few_shot(self, settings: Mapping[str, Any], train: Split, is_decoder: bool) -> bool:
        if (given := settings.get("few_shot", False)) is not None:
            return given
        if settings.get("teacher") or is_decoder or not self.self_trains:
            return False
        if settings.get("names") is not None or settings.get("unlabelled") is not None:
            return True
        is_open = not (settings.get("epochs") or settings.get("max_steps") or trains_by_layer(settings))
        return is_open and self.size(train) <= FEW_SENTENCES

    def chosen_settings(self) -> dict[str, Any]:
        return {"few_shot": self.task.few_shot}

    def few_shot_length(self, *, is_self_labelled: bool) -> Length:
        return Length(2, 300, 5)

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], Any]) -> None:
        """Take the names to swap from just these windows, as a pilot run must not see those that it is scored on."""
        task = self.task
        if not task.few_shot:
            return
        task._swapping = swapping = Swapping(task.tokens, task.outermost)
        swapping.learn(windows, model.base_model.get_input_embeddings().weight)
        for kind, names in task._listed.items():
            swapping.listed[kind] = self.mentions(kind, names[:: -(-len(names) // MOST_LISTED)])

    def mentions(self, kind: str, names: list[str]) -> list[Mention]:
        words = [own for name in names if (own := self.task.splitter.words_of(name))]
        return [
            Mention(pieces.ids, pieces.bounds[:-1], self.task.name_targets(kind, len(own)))
            for own, pieces in zip(words, self.task.tokens.words(words), strict=True)
        ]


class EntityCalibration(Calibration):
    task: EntityTask

    def fit_scores(self, predictions: list[Any], gold: list[Any]) -> None:
        task, scores, is_right = self.task, [], []
        for row in ({"gold": label} | row for row, label in zip(predictions, gold, strict=True)):
            right = task.items(row)[1]
            for item, score in task.item_scores(row).items():
                scores.append(score)
                is_right.append(item in right)
        task._score_map = ScoreMap.of(np.array(scores), np.array(is_right)) if task.calibrate and scores else None

    def rescored(self, prediction: Any) -> Any:
        if "entities" not in prediction:
            return prediction
        return prediction | {
            "entities": [x | {"score": self.task.calibrated(x["score"])} for x in prediction["entities"]]
        }
