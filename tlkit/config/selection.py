"""The settings of `select`."""

from pydantic import Field

from tlkit.config.fields import ClassNames, Files, ModelName, OptionalOutput
from tlkit.config.settings import AUTO, ColumnSettings, ModelSettings

MOST_ROWS, MOST_CANDIDATES = 10_000, 50_000


class SelectSettings(ColumnSettings, ModelSettings):
    section = "Main"
    model: ModelName = Field(
        AUTO,
        description="A classifier or a tagger, whose uncertainty guides the choice, or an embedding model. auto "
        "chooses a model.",
    )
    data: Files = Field(description="The unlabelled texts to pick from: one or more files, a folder or a Hub data set.")
    split: str = Field("train", description="The split to read, if --data has several.")
    rows: int = Field(ge=1, le=MOST_ROWS, description="How many rows to pick.")
    train: Files = Field(None, description="The rows that are already labelled, such as the sheets of earlier rounds.")
    labels: ClassNames = Field(
        None, description="All the classes, each as NAME or NAME=DESCRIPTION, or a file that lists them."
    )
    multi_label: bool = Field(False, description="Allow a text to have any number of labels.")
    names: Files = Field(
        None, description="A list of known entity names with their types. It gives suggestions until you have a tagger."
    )
    out: OptionalOutput = Field(
        None,
        description="The .xlsx, .csv, .tsv, .jsonl or .parquet file to write. For entities, it can also be .json for "
        "Label Studio, or a folder for BRAT. Default: print the rows.",
    )
    overwrite: bool = Field(
        False, description="Replace --out if it exists. A sheet that has labels in it is never replaced."
    )
    dev_share: float = Field(0.2, ge=0, le=1, description="The share of the rows to draw at random, as a fair dev set.")
    candidates: int | None = Field(
        None,
        ge=1,
        le=MOST_CANDIDATES,
        description="Pick from a random sample of this many texts. Default: 10,000, or 5 times --rows if that is more.",
    )
    seed: int = Field(1, ge=0, lt=2**32, description="The random seed for the sample and the dev rows.")
