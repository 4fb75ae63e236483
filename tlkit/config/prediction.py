"""The settings of `evaluate`, `predict`, `serve` and `tlkit.load`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import (
    Data,
    Files,
    Folder,
    LabelMap,
    ModelName,
    OptionalOutput,
    OwnTask,
    Settings,
    Strings,
)
from tlkit.config.settings import AUTO, ColumnSettings, InferenceSettings, ProcessSettings, ScoreSettings


class LoadSettings(InferenceSettings):
    section = "Model"
    model: ModelName = Field(
        AUTO,
        description="A run folder, an export, or any checkpoint by Hub name or folder. It is required, except that "
        "auto chooses an embedding model for --labels.",
    )
    label_map: LabelMap = Field(None, description="Labels to rename, as OLD=NEW OLD=NEW.")
    task: OwnTask = Field(
        None, description="A task of your own, as MODULE:CLASS. Or embed, to get sentence embeddings from any model."
    )
    seed: int = Field(1, ge=0, lt=2**32, description="The random seed for sampling and for the choice of --shots.")

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        can_choose = getattr(self, "labels", None) or getattr(self, "store", None)
        if self.model == AUTO and (not can_choose or getattr(self, "prompt", None)):
            raise ValueError("--model is required.")
        return self


class AbstainSettings(Settings):
    section = "Output"
    min_score: float | None = Field(
        None, ge=0, le=1, description="A confidence threshold from 0 to 1. A label or an entity below it is not given."
    )
    abstain_by: Literal["confidence", "score"] = Field(
        "confidence",
        description="The number that is compared with --min-score. score is the top probability. confidence is also "
        "low for a text that fits no class.",
    )


class ExplainSettings(Settings):
    section = "Output"
    explain: bool = Field(
        False, description="Show how much each word adds to the answer of a classifier or a regressor."
    )


class NearestSettings(ExplainSettings):
    section = "Output"
    train: Files = Field(
        None,
        description="Labelled rows from which --explain shows the most similar ones. Default: the run's training data.",
    )

    @model_validator(mode="after")
    def _explains(self) -> Self:
        if self.train is not None and not self.explain:
            raise ValueError("--train goes with --explain, which shows its nearest rows.")
        return self


class PredictorSettings(NearestSettings, AbstainSettings, LoadSettings):
    pass


class ServeSettings(ExplainSettings, AbstainSettings, LoadSettings):
    section = "Main"
    host: str = Field(
        "127.0.0.1", description="The address to listen on. 0.0.0.0 lets other machines connect, with no password."
    )
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on; 0 takes a free one.")
    store: Folder = Field(
        None, description="A store of passages or sentences to search. --model then defaults to the store's model."
    )
    max_inputs: int = Field(1000, ge=1, description="The most inputs that one request may hold.")
    max_bytes: int = Field(1_000_000, ge=1, description="The largest request body, in bytes.")


class EvaluateSettings(AbstainSettings, ScoreSettings, ColumnSettings, ProcessSettings, LoadSettings):
    section = "Reading the data"
    data: Files = Field(
        description="Labelled data: files, a folder or a Hub data set. If there are several files, each gets its own "
        "scores."
    )
    split: str = Field("dev", description="The split to read, if --data has several.")
    targets: Data = Field(None, description="A file with the label or target of each line of --data.")
    out_of_scope: Files = Field(None, description="Texts that fit none of the classes, and should get no label.")
    out: OptionalOutput = Field(None, description="A folder for the report, the scores and the predictions.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")


class PredictSettings(NearestSettings, AbstainSettings, ColumnSettings, ProcessSettings, LoadSettings):
    section = "Main"
    data: Files = Field(
        None, description="The texts: one or more files, a folder, a Hub data set, or - for standard input."
    )
    split: str = Field("test", description="The split to read, if --data has several.")
    text: Strings = Field(
        None, description="Texts to use in place of --data. Write --text=... for a text that starts with a hyphen."
    )
    pair: Strings = Field(None, description="A second text for each --text. For a question, this is its context.")
    choices: Strings = Field(None, description="The choices for a multiple-choice --text.")
    out: OptionalOutput = Field(
        None,
        description="The .jsonl, .csv, .tsv, .xlsx, .parquet, .conll or .pubtator file to write, or a folder for BRAT. "
        "Default: standard output.",
    )
    overwrite: bool = Field(False, description="Replace --out if it exists.")
    least_sure: int | None = Field(
        None,
        ge=1,
        description="Give only this many rows, starting with the least sure. They are the most worth labelling next.",
    )

    @model_validator(mode="after")
    def _one_kind_of_source(self) -> Self:
        if (self.data is None) == (self.text is None):
            raise ValueError("Give either --data or --text.")
        if self.pair is not None and len(self.pair) != len(self.text or []):
            raise ValueError("Give one --pair for each --text.")
        if self.choices is not None and self.text is None:
            raise ValueError("--choices goes with --text. A file has its own, in --choice-columns.")
        return self
