"""A classifier's flags."""

from typing import Self

from pydantic import Field, model_validator

from tlkit.config.fields import ClassNames, Settings
from tlkit.tasks.base.class_weights import ClassOptions
from tlkit.tasks.base.sequence import LongTextOptions
from tlkit.tasks.classify.few_shot import trains_by_layer


class NameOptions(Settings):
    use_names: bool = Field(True, description="With few labels, also learn from what the classes are called.")


class ClassDataOptions(Settings):
    labels: ClassNames = Field(
        None, description="Every class, as NAME or NAME=DESCRIPTION, or a file of those. A class then needs no rows."
    )
    multi_label: bool = Field(False, description="A text may have any number of labels. Lists of several imply it.")


class ClassifierOptions(LongTextOptions):
    few_shot: bool | None = Field(
        None,
        description="Pool by the mean, and fit the head to frozen vectors first. Default: with few labels a class.",
    )
    fit_head: bool = Field(
        True,
        description="With --few-shot, fit the head by logistic regression, and not from class means.",
    )
    out_of_fold: bool = Field(
        True,
        description="With --refit, score every row by cross-validation, and not only a fifth of the rows.",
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
