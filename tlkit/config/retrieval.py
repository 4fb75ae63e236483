"""The settings of embedders: reading queries and documents, training, ranking checkpoints, and `find`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import (
    Files,
    Folder,
    ModelNames,
    Name,
    OptionalModelName,
    OptionalOutput,
    Output,
    Settings,
    Strings,
    flag,
)
from tlkit.config.settings import AUTO, LabelledSettings, ModelSettings, ReadSettings, SeveralModels

NOT_FOR_VECTORS = ("refit", "metric", "best_is", "positive_label", "train_target", "dev_target", "test_target")
Method = Literal["auto", "vectors", "bm25", "hybrid"]


class CollectionSettings(Settings):
    section = "Queries and documents"
    corpus: Files = Field(None, description="The documents to search: one or more files, or a folder.")
    queries: Files = Field(None, description="The queries with their ids, where the data holds judgements alone.")
    corpus_column: Name = Field(None, description="Name or number of the corpus's column of texts.")
    id_column: Name = Field(None, description="The corpus's column of ids. Default: a usual name, else row numbers.")
    title_column: Name = Field(None, description="The corpus's column to read before the text. Default: title.")
    negative_column: Strings = Field(None, description="The columns of wrong answers. Default: negative and its like.")


class PromptSettings(Settings):
    section = "Embedders"
    query_prompt: str | None = Field(None, description="Words before each query. Default: any that the model names.")
    document_prompt: str | None = Field(None, description="Words before each document. Default: likewise.")


class VectorSettings(PromptSettings):
    section = "Embedders"
    dimensions: int | None = Field(None, ge=1, description="Keep only the first numbers of each vector.")
    input_type: Literal["query", "document"] | None = Field(
        None, description="Give the vector that a text has as one of these. Default: with the model's usual prompt."
    )


class EmbedderTraining(PromptSettings):
    section = "Embedders"
    use_labels: bool = Field(True, description="Train on the pairs. Without, train on the documents alone.")
    mine_negatives: int | None = Field(
        None, ge=0, le=16, description="Near documents to add as wrong answers to each query. Default: 1 with a corpus."
    )
    matryoshka: bool = Field(False, description="Train vectors that can be cut short with --dimensions.")
    embedding_rate: float | None = Field(
        None, gt=0, description="The peak rate of the table of token vectors. Default: higher with no labels."
    )
    start_share: float | None = Field(
        None, ge=0, lt=1, description="The starting weights' share in the saved ones. Default: 0.3 with no labels."
    )
    epochs: int | None = Field(
        None, ge=0, description="Passes over the data; 0 only scores and saves the model. Default: by the data's size."
    )
    batch_size: int | None = Field(None, ge=1, description="Pairs or texts in one optimizer step. Default: 32.")
    patience: int | None = Field(
        None, ge=0, description="Stop after this many dev scores with no gain. Default: never."
    )

    @model_validator(mode="after")
    def _applies(self) -> Self:
        if given := [name for name in NOT_FOR_VECTORS if getattr(self, name, None)]:
            raise ValueError(f"{flag(given[0])} does not apply to an embedder.")
        if self.start_share and getattr(self, "lora_rank", None):
            raise ValueError("--start-share averages whole weights, so it can't be used with --lora-rank.")
        return self


class EmbedderAdaptation(Settings):
    section = "Several runs"
    seeds: int | None = Field(
        None, ge=1, le=1000, description="Train with this many seeds. Default: 3 with labels, and else 1."
    )


class EmbedderRanking(SeveralModels, PromptSettings, LabelledSettings, ModelSettings):
    section = "Main"
    model: ModelNames = Field(AUTO, description="The checkpoints to rank, by Hub name or folder.")  # type: ignore[assignment]
    best_by: str | None = Field(None, description="The score that ranks them, such as hybrid_ndcg_at_10.")
    out: Output = Field(description="The folder to write: the ranking, and the best checkpoint's scores.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")


class FindSettings(ReadSettings):
    section = "Main"
    store: Folder = Field(description="A folder that `extract --level passage` or `--level sentence` wrote.")
    text: Strings = Field(None, description="The queries. Write --text=... for one that starts with -.")
    data: Files = Field(None, description="A file of queries, in place of --text.")
    top_k: int = Field(10, ge=1, le=10_000, description="The number of documents for each query.")
    method: Method = Field(
        "auto", description="What ranks the documents. auto joins vectors and BM25 where that helps."
    )
    duplicates: bool = Field(False, description="List the groups of near copies, in place of searching.")
    min_score: float | None = Field(
        None, gt=0, le=1, description="The cosine from which two texts are near copies. Default: by the store's texts."
    )
    model: OptionalModelName = Field(None, description="The store's model or its export, if it has moved.")
    query_prompt: str | None = Field(None, description="Words before each query. Default: any that the model names.")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, mps, cuda or cuda:N.")
    trust_remote_code: bool = Field(False, description="Run the code that comes with the model. Read that code first.")
    out: OptionalOutput = Field(None, description="A .jsonl, .csv, .tsv, .xlsx or .parquet file for what is found.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
    quiet: bool = Field(False, description="Print only results and warnings.")

    @model_validator(mode="after")
    def _one_question(self) -> Self:
        if self.store is None:
            raise ValueError("--store is required.")
        if (self.text is not None) + (self.data is not None) + self.duplicates != 1:
            raise ValueError("Give one of --text, --data and --duplicates.")
        if self.min_score is not None and not self.duplicates:
            raise ValueError("--min-score goes with --duplicates.")
        return self
