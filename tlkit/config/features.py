"""The settings of `extract`, `Embedder`, `attention` and `export`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import (
    Files,
    Layers,
    ModelName,
    ModelNames,
    Name,
    OptionalLayers,
    Output,
    OwnTask,
    Strings,
)
from tlkit.config.settings import (
    AUTO,
    DEFAULT_MODEL,
    Context,
    InferenceSettings,
    ProcessSettings,
    ReadSettings,
    SeveralModels,
    TrustSettings,
)


class EmbedderSettings(SeveralModels, InferenceSettings):
    section = "Vectors"
    model: ModelNames = Field(  # type: ignore[assignment]
        DEFAULT_MODEL, description="A Hub name or a folder. The vectors of several models are concatenated."
    )
    layers: Layers = Field(
        "last4",
        description="The layers to read: lastN, all, or a list such as 0,6,-1. Layer 0 is the embeddings. A model with "
        "fewer than N layers gives all of them.",
    )
    combine: Literal["concat", "sum", "mean", "none"] = Field(
        "concat",
        description="How to combine the layers. concat puts the lowest layer first. none keeps the layers apart.",
    )
    context: Context = Field(
        "sentence",
        description="What the model sees around a word. With document, it also sees the neighbouring sentences.",
    )
    word_pool: Literal["first", "last", "mean"] = Field(
        "first", description="How a word's vector is made from its subword tokens."
    )
    span_pool: Literal["mean", "max", "first", "last"] = Field(
        "mean", description="How a span's vector is made from its tokens."
    )
    sentence_pool: Literal["mean", "max", "cls", "last", "model"] = Field(
        "mean",
        description="How a sentence's vector is made from its tokens. model uses the pooling of a "
        "sentence-transformers checkpoint.",
    )
    normalize: bool = Field(False, description="Scale each vector to a length of 1.")
    dimensions: int | None = Field(
        None,
        ge=1,
        description="Truncate each vector to this many dimensions. Use it with a model that was trained for that "
        "(Matryoshka).",
    )
    prompt: str | None = Field(
        None,
        description="Text to put before each input, for sentence vectors. Default: the model's own prompt, if it has "
        "one.",
    )
    prompt_name: str | None = Field(
        None, description="The name of one of a sentence-transformers checkpoint's prompts, such as query."
    )

    @model_validator(mode="before")
    @classmethod
    def _models_own_pooling_reads_the_top(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"layers": "-1", **values} if values.get("sentence_pool") == "model" else values

    @model_validator(mode="after")
    def _fits_the_models_own_pooling(self) -> Self:
        if self.sentence_pool == "model" and (self.layers not in ("-1", "last1") or self.combine == "none"):
            raise ValueError("--sentence-pool model reads the top layer. Leave out --layers and --combine.")
        if self.prompt is not None and self.prompt_name is not None:
            raise ValueError("Give either --prompt or --prompt-name.")
        return self


class ExtractSettings(ReadSettings, ProcessSettings, EmbedderSettings):
    section = "Vectors"
    model: ModelNames = Field(
        AUTO,
        description="A Hub name or a folder. The vectors of several models are concatenated. auto chooses a model for "
        "the text's language.",
    )
    data: Files = Field(description="The texts: one or more files, a folder or a Hub data set.")
    split: str = Field("train", description="The split to read, if --data has several.")
    level: Literal["word", "token", "sentence", "passage"] = Field(
        "word", description="The unit that gets a vector. passage makes a store that `tlkit find` can search."
    )
    title_column: Name = Field(
        None, description="The column of titles, which are put before each passage. Default: the column named title."
    )
    dtype: Literal["float32", "float16"] = Field("float32", description="The type of the stored numbers.")
    out: Output = Field(description="The folder to write.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    target: Strings = Field(None, description="Words or phrases to look for. Only their occurrences get a vector.")
    target_column: str | None = Field(
        None, description="The column that says which part of each row gets a vector, as a phrase or as [start, end]."
    )
    match_case: bool = Field(False, description="Match targets case-sensitively.")
    map: bool = Field(True, description="Also write map.html, a page that shows a sample of the vectors.")
    colour_by: Name = Field(
        None, description="The column that colours the map. Default: the label, or else the target."
    )

    @property
    def has_targets(self) -> bool:
        return self.target is not None or self.target_column is not None

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if self.target is not None and self.target_column is not None:
            raise ValueError("Give either --target or --target-column.")
        if self.target is not None and not (self.target and all(map(str.strip, self.target))):
            raise ValueError("--target can't be empty.")
        if self.has_targets and self.level != "word":
            raise ValueError("A target gets one vector for each occurrence. Leave out --level.")
        if self.title_column is not None and self.level != "passage":
            raise ValueError("--title-column goes with --level passage.")
        return self


class AttentionSettings(TrustSettings):
    section = "Main"
    model: ModelName = Field(AUTO, description="A Hub name or a folder. auto chooses one for the text's language.")
    text: str = Field(description="The text. Write --text=... for a text that starts with a hyphen.")
    pair: str | None = Field(
        None,
        description="A second text, which is read with the first. For an encoder-decoder it is the output text, which "
        "the model generates by default.",
    )
    source_language: str | None = Field(None, description="The language code of the text, for mBART and NLLB.")
    target_language: str | None = Field(
        None, description="The language code of the output, for mBART, NLLB and multilingual Marian."
    )
    out: Output = Field(description="The .html file to write.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
    quiet: bool = Field(False, description="Print only results and warnings.")


class ExportSettings(TrustSettings):
    section = "Main"
    model: ModelName = Field(description="A run folder, or any checkpoint by Hub name or folder.")
    out: Output = Field(description="The folder to write.")
    format: Literal["onnx"] = Field("onnx", description="The format to write.")
    int8: bool = Field(
        False,
        description="Quantise the weight matrices to 8 bits. They take a quarter of the space, and are less exact.",
    )
    layers: OptionalLayers = Field(
        None,
        description="Export the token vectors of these layers: lastN, all, or a list. Default: last4 for an encoder "
        "that has no head.",
    )
    combine: Literal["concat", "sum", "mean"] | None = Field(
        None, description="How to combine the --layers. Default: concat."
    )
    text: Strings = Field(None, description="Texts to check the exported model on. Default: 24 English sentences.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    quiet: bool = Field(False, description="Print only results and warnings.")
    task: OwnTask = Field(None, description="The class of a task of your own, as MODULE:CLASS.")
