"""The settings that say which of a model's weights are trained, and how."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tlkit.config.fields import Flag, Hint, Settings

# Few weights are trained, and they need larger steps than a whole model does.
LORA_RATE, HEAD_RATE = 3e-4, 1e-3


def _layers_or_all(value: Any) -> Any:
    text = str(value).strip().lower()
    if value is not None and text != "all" and not text.isdecimal():
        raise ValueError("give a number of layers, or all")
    return int(text) if text.isdecimal() else value and text


class TransferSettings(Settings):
    section = "Ways to transfer"
    lora_rank: int | None = Field(None, ge=1, le=4096, description="Train LoRA adapters of this rank, such as 8.")
    lora_alpha: float | None = Field(
        None, gt=0, description="Scale the LoRA adapters by alpha / rank. Default: twice the rank."
    )
    freeze_layers: Annotated[
        int | Literal["all"] | None, BeforeValidator(_layers_or_all), Flag(str), Hint('int | Literal["all"] | None')
    ] = Field(
        None,
        description="Freeze the embeddings and this many of the lowest layers. With all, only the head is trained.",
    )
    layer_decay: float = Field(
        1.0,
        gt=0,
        le=1,
        description="Layer-wise learning rate decay: each layer's rate is this number times the rate of the layer "
        "above.",
    )
    gradual_unfreezing: bool = Field(
        False, description="Train the head first, then unfreeze the layers from the top down."
    )
    unfreeze_every: int | None = Field(
        None,
        ge=1,
        description="Unfreeze one more layer after this many steps. Default: each epoch, or more often if that is "
        "needed to unfreeze every layer in the first half of the run.",
    )
    reinit_layers: int = Field(0, ge=0, description="Start this many of the top layers from random weights.")
    gradient_checkpointing: bool = Field(False, description="Save memory by running each layer twice.")

    @model_validator(mode="before")
    @classmethod
    def _rate_for_few_weights(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("lora_rank") is not None:
            return {"learning_rate": LORA_RATE, **values}
        if str(values.get("freeze_layers")).strip().lower() == "all":
            return {"learning_rate": HEAD_RATE, **values}
        return values

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.lora_alpha and not self.lora_rank:
            raise ValueError("--lora-alpha needs --lora-rank.")
        if self.lora_rank and self.reinit_layers:
            raise ValueError("Adapters can't train the random layers that --reinit-layers makes. Leave one out.")
        if self.freeze_layers == "all" and (self.lora_rank or self.reinit_layers or self.thaws):
            raise ValueError("--freeze-layers all leaves no layer to adapt, re-initialise or unfreeze. Give a number.")
        return self

    @property
    def thaws(self) -> bool:
        return self.gradual_unfreezing or self.unfreeze_every is not None

    @property
    def fixes_embeddings(self) -> bool:
        return bool(self.lora_rank) or self.freeze_layers is not None
