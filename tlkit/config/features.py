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
        DEFAULT_MODEL, description="A Hub name or a folder. Several give their vectors side by side."
    )
    layers: Layers = Field(
        "last4",
        description="lastN, all, or a list such as 0,6,-1 (0 is the embeddings). A shallow model gives all it has.",
    )
    combine: Literal["concat", "sum", "mean", "none"] = Field(
        "concat", description="concat puts the lowest layer first; none keeps the layers apart."
    )
    context: Context = Field("sentence", description="document lets the sentences of one document share windows.")
    word_pool: Literal["first", "last", "mean"] = Field("first", description="The piece that stands for a word.")
    span_pool: Literal["mean", "max", "first", "last"] = Field("mean", description="How tokens make a span's vector.")
    sentence_pool: Literal["mean", "max", "cls", "last", "model"] = Field(
        "mean", description="How tokens make a sentence vector. model does as a sentence-transformers checkpoint says."
    )
    normalize: bool = Field(False, description="Scale each vector to a length of 1.")
    dimensions: int | None = Field(
        None, ge=1, description="Keep only the first numbers of each vector, of a model that was trained for that."
    )
    prompt: str | None = Field(
        None, description="Words to put before each text, for sentence vectors. Default: any that the model names."
    )
    prompt_name: str | None = Field(
        None, description="One of a sentence-transformers checkpoint's prompts, such as query."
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
        AUTO, description="A Hub name or a folder. Several give their vectors side by side. auto goes by the language."
    )
    data: Files = Field(description="One or more files, a folder or a Hub id.")
    split: str = Field("train", description="The split to read, where --data has several.")
    level: Literal["word", "token", "sentence", "passage"] = Field(
        "word", description="What gets a vector. passage makes a store for `find`."
    )
    title_column: Name = Field(None, description="For passages: the column to read before the text. Default: title.")
    dtype: Literal["float32", "float16"] = Field("float32", description="The type of the stored numbers.")
    out: Output = Field(description="The folder to write.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    target: Strings = Field(None, description="Words or phrases: only their occurrences get a vector.")
    target_column: str | None = Field(None, description="The column with each row's target: a phrase or [start, end].")
    match_case: bool = Field(False, description="A target matches only in the same upper and lower case.")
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
    text: str = Field(description="The text. Write --text=... for one that starts with -.")
    pair: str | None = Field(
        None, description="A second text, read with the first. For an encoder-decoder, the output. Default: its own."
    )
    source_language: str | None = Field(None, description="For mBART and NLLB, the code of the text's language.")
    target_language: str | None = Field(
        None, description="For those and multilingual Marian, the code of the output's."
    )
    out: Output = Field(description="The .html file to write.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
    quiet: bool = Field(False, description="Print only results and warnings.")


class ExportSettings(TrustSettings):
    section = "Main"
    model: ModelName = Field(description="A run folder, or anyone's checkpoint by Hub name or folder.")
    out: Output = Field(description="The folder to write.")
    format: Literal["onnx"] = Field("onnx", description="The format to write.")
    int8: bool = Field(False, description="Store the matrices in 8 bits: a quarter of the size, and less exact.")
    layers: OptionalLayers = Field(
        None, description="Export these layers' token vectors, as in extract. Default, for a plain encoder: last4."
    )
    combine: Literal["concat", "sum", "mean"] | None = Field(None, description="As in extract. Default: concat.")
    text: Strings = Field(None, description="Texts to check the exported model on. Default: 24 English sentences.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    quiet: bool = Field(False, description="Print only results and warnings.")
    task: OwnTask = Field(None, description="The class of a task of your own, as MODULE:CLASS.")
