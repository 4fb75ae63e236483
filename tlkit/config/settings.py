"""The settings that commands share."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import (
    Encoding,
    LabelMap,
    ModelName,
    ModelNames,
    Name,
    Settings,
    Strings,
)

DEFAULT_MODEL = "FacebookAI/roberta-base"  # for English, and wherever no text is at hand to choose by
AUTO = "auto"  # as --model


Context = Literal["sentence", "document"]


class TrustSettings(Settings):
    section = "Model"
    trust_remote_code: bool = Field(False, description="Run the code that comes with the model. Read that code first.")
    revision: str | None = Field(None, description="The branch, tag or commit of a model on the Hub. Default: main.")


class ModelSettings(TrustSettings):
    section = "Model"
    model: ModelName = Field(
        AUTO, description="A Hugging Face Hub name or a folder. auto chooses a model for the task and the text."
    )
    max_length: int | None = Field(
        None,
        ge=4,
        description="The most tokens that the model reads at once, which is called a window. Default: the length that "
        "the model was trained with, up to 512.",
    )
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="Where to run: auto, cpu, mps, cuda or cuda:N."
    )
    precision: Literal["auto", "bf16", "fp16", "fp32", "int8"] = Field(
        "auto",
        description="The number format. auto follows `accelerate launch` or the hardware. int8 is only for inference "
        "on a CPU.",
    )
    fast: bool = Field(
        True, description="Use the fast path, which skips padding, where the model and the hardware allow it."
    )
    batch_tokens: int | None = Field(
        None,
        ge=1,
        description="The most tokens in an inference batch. Default: 1,024 on a CPU. On a GPU it depends on the "
        "memory.",
    )
    quiet: bool = Field(False, description="Print only results and warnings.")


class SeveralModels(Settings):
    """For the commands whose --model may name more than one."""

    model: ModelNames

    @property
    def each_model(self) -> list[Self]:
        """These settings for each of the models by itself."""
        names = [self.model] if isinstance(self.model, str) else self.model
        return [self.model_copy(update={"model": name}) for name in names]

    @model_validator(mode="after")
    def _models_are_distinct(self) -> Self:
        if not isinstance(self.model, str) and (not self.model or len(set(self.model)) < len(self.model)):
            raise ValueError("--model needs one or more models, each named once.")
        if not isinstance(self.model, str) and getattr(self, "revision", None):
            raise ValueError("--revision is of one model. To pin several, download each and name its folder.")
        return self


class ProcessSettings(Settings):
    section = "Running the job"
    processes: int = Field(1, ge=1, le=256, description="Divide the job among this many GPUs or CPU processes.")


class InferenceSettings(ModelSettings):
    section = "Running the job"
    batch_size: int | None = Field(
        None, ge=1, description="The most texts in an inference batch. Each window of a long text counts as one."
    )


class ReadSettings(Settings):
    section = "Reading the data"
    format: str | None = Field(
        None,
        description="The file format, such as csv, jsonl or conll. Default: detected from the name and the content.",
    )
    encoding: Encoding = Field("utf-8", description="The character encoding of text files.")
    text_column: Name = Field(None, description="The column of texts or words, by name or by number (from 1).")
    document_column: Name = Field(
        None, description="The column that says which document each row belongs to, by name or number."
    )
    sentence_column: Name = Field(
        None, description="The column of sentence ids, in a table that has one word on each row."
    )
    unit: Literal["line", "paragraph", "file"] | None = Field(
        None,
        description="What counts as one text in plain text files. Default: each line of a single file, or each file of "
        "several.",
    )
    sheet: str | None = Field(None, description="The sheet to read, in a workbook that has several.")
    config: str | None = Field(None, description="The configuration (subset) of a Hub data set, such as mrpc.")


class ColumnSettings(ReadSettings):
    section = "Reading the data"
    pair_column: Name = Field(None, description="The column with the second text of each pair, by name or number.")
    label_column: Name = Field(None, description="The column of labels or tags, by name or number.")
    label_map: LabelMap = Field(None, description="Labels to rename, as OLD=NEW OLD=NEW.")
    label_separator: str = Field(",", min_length=1, description="The text that separates several labels in one cell.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark. Needed when a number such as 1,234 could be read both ways."
    )
    offsets: Literal["code-points", "utf-16"] | None = Field(
        None,
        description="The unit of span offsets. Needed when a text with emoji could be read both ways. Browsers and "
        "Doccano use utf-16.",
    )
    span_end: Literal["exclusive", "inclusive"] | None = Field(
        None,
        description="inclusive: a span's end is its last word or character. exclusive: the end is one past it. Needed "
        "when the data could be read both ways.",
    )


class ScoreSettings(Settings):
    section = "Scores"
    positive_label: Name = Field(
        None,
        description="The positive class, for the F1 of two classes. Default: the class named 1, true, yes or positive, "
        "or else the rarer class.",
    )
    metric: Strings = Field(None, description="Extra metrics, as names or paths of modules of the `evaluate` library.")


class BestSettings(ScoreSettings):
    section = "Scores"
    best_by: str | None = Field(None, description="The dev score that picks the best checkpoint.")
    best_is: Literal["lowest", "highest"] | None = Field(
        None,
        description="Whether the lowest or the highest value of a --metric is best. Needed when tlkit does not know "
        "the metric.",
    )
