"""The settings of training for question answering, multiple choice and sequence-to-sequence tasks."""

from typing import Self

from pydantic import Field, model_validator

from tlkit.config.fields import Data, ModelName, Settings
from tlkit.config.settings import CheckSettings, FinetuneSettings, RepeatSettings
from tlkit.config.task_options import AnswerSettings, ChoiceColumnSettings, GenerationSettings


class TargetFileSettings(Settings):
    train_target: Data = Field(None, description="A file with the target of each line of --train.")
    dev_target: Data = Field(None, description="A file with the target of each line of --dev.")
    test_target: Data = Field(None, description="A file with the target of each line of --test.")

    @model_validator(mode="after")
    def _targets_have_sources(self) -> Self:
        for name in ("train", "dev", "test"):
            if getattr(self, f"{name}_target") is not None and getattr(self, name) is None:
                raise ValueError(f"--{name}-target needs --{name}, the file of its sources.")
        return self


class QaRun(AnswerSettings, FinetuneSettings):
    pass


class ChoiceRun(ChoiceColumnSettings, FinetuneSettings):
    batch_size: int = Field(16, ge=1, description="Rows in one optimizer step, each with all its choices.")


class Seq2SeqRun(GenerationSettings, TargetFileSettings, FinetuneSettings):
    model: ModelName = Field("google/flan-t5-base", description="A Hub name or a folder: T5, BART or their kin.")
    learning_rate: float = Field(1e-4, gt=0, description="The peak rate. T5 often does best at 3e-4, BART at 3e-5.")
    label_smoothing: float = Field(0, ge=0, lt=1, description="The share of each target spread over all tokens.")
    score_before: bool = Field(False, description="Also score the model as it is before training.")
    compare_decodings: bool = Field(False, description="Also score greedy, beam and nucleus decoding at the end.")


class QaSettings(RepeatSettings, QaRun):
    """The answer to a question, as a piece of its context."""


class ChoiceSettings(RepeatSettings, ChoiceRun):
    """The right one of several choices."""


class Seq2SeqSettings(RepeatSettings, Seq2SeqRun):
    """A text for each text, such as its translation or its summary."""


class CheckChoiceSettings(ChoiceColumnSettings, CheckSettings):
    pass


class CheckSeq2SeqSettings(TargetFileSettings, CheckSettings):
    pass
