"""The settings of `probe`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tlkit.config.fields import Flag, Hint, Location, ModelNames, OptionalOutput, Output, ScoreMap
from tlkit.config.settings import (
    AUTO,
    BestSettings,
    CardSettings,
    LabelledSettings,
    ModelSettings,
    OptimizerSettings,
    SeveralModels,
)

BILSTM_DROPOUT = 0.3


def _choices(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else str(value).split()


class ProbeSettings(SeveralModels, CardSettings, BestSettings, LabelledSettings, OptimizerSettings, ModelSettings):
    section = "Probes"
    model: ModelNames = Field(  # type: ignore[assignment]
        AUTO, description="A Hub name or a folder. Several are ranked, and the best is saved. auto chooses one."
    )
    stack: bool = Field(
        False, description="Probe the vectors of all the models side by side, in place of ranking them."
    )
    out: Output = Field(description="The folder to write: the table, the plot, and the best probe as a model.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    features: Annotated[list[str] | None, BeforeValidator(_choices), Hint("str | int | Sequence[str | int] | None")] = (
        Field(
            None,
            min_length=1,
            description="A layer's number, each, or sum:, concat: or weighted: with layers as in extract. "
            "Default: each sum:all sum:last4 concat:last4 weighted:all; to rank models, the top layer and sum:all.",
        )
    )
    head: Literal["linear", "bilstm"] = Field("linear", description="bilstm is the BERT paper's, of two layers.")
    solve: bool = Field(
        True, description="Fit a linear head with no dropout to convergence, and not by epochs of AdamW."
    )
    hidden_size: int = Field(768, ge=2, le=8192, multiple_of=2, description="The BiLSTM's units, both ways together.")
    dropout: float | None = Field(
        None, ge=0, lt=1, description=f"Before each layer of the head. Default: 0, and {BILSTM_DROPOUT} for bilstm."
    )
    epochs: int = Field(10, ge=1, description="Passes over the training data, for each head that is not solved.")
    batch_size: int = Field(32, ge=1, description="Examples in one optimizer step.")
    learning_rate: float = Field(1e-3, gt=0, description="The peak learning rate.")
    best_by: str | None = Field(None, description="The dev score that ranks the probes and picks their best epochs.")
    static_vectors: Annotated[Path | None, Location(), Flag(str), Hint("str | PathLike[str] | None")] = Field(
        None, description="Word vectors in GloVe's text format, for a baseline with the same head."
    )
    dtype: Literal["float16", "float32"] = Field("float16", description="The type of the stored features.")
    cache: OptionalOutput = Field(None, description="A folder that keeps the features and heads for later calls.")
    published: ScoreMap = Field(None, description="Other people's scores to show beside these, as FEATURES=SCORE.")
    published_by: str = Field("published", description="Whose scores those are.")

    @property
    def is_solved(self) -> bool:
        return self.solve and self.head == "linear" and not self.dropout

    @property
    def head_dropout(self) -> float:
        return self.dropout if self.dropout is not None else BILSTM_DROPOUT if self.head == "bilstm" else 0.0
