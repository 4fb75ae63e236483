"""A classifier's flags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from tlkit.config.fields import Settings
from tlkit.tasks.base.class_weights import (
    ClassOptions,
)
from tlkit.tasks.base.sequence import (
    LongTextOptions,
)
from tlkit.tasks.classify.few_shot import trains_by_layer

if TYPE_CHECKING:
    pass


class MultiLabelFlag(Settings):
    multi_label: bool = Field(False, description="A text may have any number of labels. Lists of several imply it.")


class ClassifierOptions(LongTextOptions):
    few_shot: bool | None = Field(
        None,
        description="Pool by the mean, and start the head from each class's mean. Default: with few labels a class.",
    )
    calibrate: bool = Field(True, description="Scale the logits so that scores on dev are true probabilities.")

    @model_validator(mode="after")
    def _few_shot_trains_every_layer(self) -> Self:
        if self.few_shot and trains_by_layer(dict(self)):
            raise ValueError(
                "--few-shot trains every layer as it is. Leave out the flags for LoRA, freezing and new layers."
            )
        return self


class ClassifyOptions(ClassOptions, ClassifierOptions):
    pass
