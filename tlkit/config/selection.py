"""The settings of `select`."""

from pydantic import Field

from tlkit.config.fields import ClassNames, Files, ModelName, OptionalOutput
from tlkit.config.settings import AUTO, ColumnSettings, ModelSettings

MOST_ROWS, MOST_CANDIDATES = 10_000, 50_000


class SelectSettings(ColumnSettings, ModelSettings):
    section = "Main"
    model: ModelName = Field(
        AUTO, description="A classifier or a tagger whose doubts guide the choice, or an embedder. auto chooses one."
    )
    data: Files = Field(description="The pool of texts: one or more files, a folder or a Hub id.")
    split: str = Field("train", description="The split to read, where --data has several.")
    rows: int = Field(ge=1, le=MOST_ROWS, description="How many rows to pick.")
    train: Files = Field(None, description="The rows that are labelled already, such as the earlier sheets.")
    labels: ClassNames = Field(None, description="Every class, as NAME or NAME=DESCRIPTION, or a file of those.")
    multi_label: bool = Field(False, description="A text may have any number of labels.")
    names: Files = Field(None, description="Known names with their types, to suggest where there is no tagger yet.")
    out: OptionalOutput = Field(
        None,
        description="A .xlsx, .csv, .tsv, .jsonl or .parquet file. For entities, also .json for Label Studio, or a "
        "folder for BRAT. Default: print them.",
    )
    overwrite: bool = Field(False, description="Replace --out if it exists, unless it has been filled in.")
    dev_share: float = Field(0.2, ge=0, le=1, description="The share of the rows that is drawn at random, for scoring.")
    candidates: int | None = Field(
        None,
        ge=1,
        le=MOST_CANDIDATES,
        description="Choose among this many random texts. Default: 10,000 or 5 x --rows.",
    )
    seed: int = Field(1, ge=0, lt=2**32, description="Seeds those draws.")
