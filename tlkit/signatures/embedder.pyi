# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Sequence
from os import PathLike
from typing import Literal

from tlkit.features import embedder

class Embedder(embedder.Embedder):
    def __init__(
        self,
        model: str | PathLike[str] | Sequence[str | PathLike[str]] = "FacebookAI/roberta-base",
        *,
        trust_remote_code: bool = False,
        revision: str | None = None,
        max_length: int | None = None,
        device: str = "auto",
        precision: Literal["auto", "bf16", "fp16", "fp32", "int8"] = "auto",
        fast: bool = True,
        batch_tokens: int | None = None,
        quiet: bool = False,
        batch_size: int | None = None,
        layers: str | int | Sequence[int] = "last4",
        combine: Literal["concat", "sum", "mean", "none"] = "concat",
        context: Literal["sentence", "document"] = "sentence",
        word_pool: Literal["first", "last", "mean"] = "first",
        span_pool: Literal["mean", "max", "first", "last"] = "mean",
        sentence_pool: Literal["mean", "max", "cls", "last", "model"] = "mean",
        normalize: bool = False,
        dimensions: int | None = None,
        prompt: str | None = None,
        prompt_name: str | None = None,
    ) -> None:
        """Open a model, or several whose vectors are to stand side by side, and choose the layers that give those."""
