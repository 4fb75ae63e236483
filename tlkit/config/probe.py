"""The settings of `probe`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tlkit.config.fields import Flag, Hint, Location, ModelNames, OptionalOutput, Output, ScoreMap
from tlkit.config.settings import AUTO, BestSettings, ModelSettings, SeveralModels
from tlkit.config.training import CardSettings, LabelledSettings, OptimizerSettings

BILSTM_DROPOUT = 0.3


def _choices(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else str(value).split()


class ProbeSettings(SeveralModels, CardSettings, BestSettings, LabelledSettings, OptimizerSettings, ModelSettings):
    section = "Probes"
    model: ModelNames = Field(  # type: ignore[assignment]
        AUTO,
        description="A Hub name or a folder. If you name several models, they are ranked and the best is saved. auto "
        "chooses a model.",
    )
    stack: bool = Field(False, description="Concatenate the vectors of all the models, in place of ranking the models.")
    out: Output = Field(description="The folder to write: the table, the plot, and the best probe as a model.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    features: Annotated[list[str] | None, BeforeValidator(_choices), Hint("str | int | Sequence[str | int] | None")] = (
        Field(
            None,
            min_length=1,
            description="The features to try. Give a layer's number, `each` for every layer in turn, or sum:LAYERS, "
            "concat:LAYERS or weighted:LAYERS. Default: each sum:all sum:last4 concat:last4 weighted:all. "
            "Several models are ranked on the top layer and sum:all.",
        )
    )
    head: Literal["linear", "bilstm"] = Field(
        "linear", description="The head to train on the features. bilstm is the two-layer BiLSTM of the BERT paper."
    )
    solve: bool = Field(
        True,
        description="Fit a linear head to convergence with a solver. With --no-solve or --dropout, AdamW trains it for "
        "--epochs.",
    )
    hidden_size: int = Field(
        768, ge=2, le=8192, multiple_of=2, description="The BiLSTM's hidden units, counting both directions."
    )
    dropout: float | None = Field(
        None, ge=0, lt=1, description=f"The dropout rate in the head. Default: 0, or {BILSTM_DROPOUT} for bilstm."
    )
    epochs: int = Field(10, ge=1, description="Passes over the training data, for a head that is trained with AdamW.")
    batch_size: int = Field(32, ge=1, description="Examples in one optimizer step.")
    learning_rate: float = Field(1e-3, gt=0, description="The peak learning rate.")
    best_by: str | None = Field(None, description="The dev score that ranks the probes and picks their best epochs.")
    static_vectors: Annotated[Path | None, Location(), Flag(str), Hint("str | PathLike[str] | None")] = Field(
        None, description="Word vectors in GloVe's text format, for a baseline with the same head."
    )
    dtype: Literal["float16", "float32"] = Field("float16", description="The type of the stored features.")
    cache: OptionalOutput = Field(None, description="A folder that keeps the features and heads for later calls.")
    published: ScoreMap = Field(
        None, description="Published scores to show beside the probes' scores, as FEATURES=SCORE."
    )
    published_by: str = Field("published", description="The source to name for the --published scores.")

    @property
    def is_solved(self) -> bool:
        return self.solve and self.head == "linear" and not self.dropout

    @property
    def head_dropout(self) -> float:
        return self.dropout if self.dropout is not None else BILSTM_DROPOUT if self.head == "bilstm" else 0.0
