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
from tlkit.config.settings import AUTO, ModelSettings, ReadSettings, SeveralModels
from tlkit.config.training import LabelledSettings

NOT_FOR_VECTORS = ("refit", "metric", "best_is", "positive_label", "train_target", "dev_target", "test_target")
Method = Literal["auto", "vectors", "bm25", "hybrid"]


class CollectionSettings(Settings):
    section = "Queries and documents"
    corpus: Files = Field(None, description="The documents to search: one or more files, or a folder.")
    queries: Files = Field(
        None, description="A file of queries with their ids. Needed when the data holds only relevance judgements."
    )
    corpus_column: Name = Field(None, description="The column of texts in --corpus, by name or number.")
    id_column: Name = Field(
        None,
        description="The column of ids in --corpus. Default: a column with a usual name such as id, or else row "
        "numbers.",
    )
    title_column: Name = Field(
        None,
        description="The column of titles in --corpus, which are put before each text. Default: the column named "
        "title.",
    )
    negative_column: Strings = Field(
        None, description="The columns of wrong answers (hard negatives). Default: columns with names such as negative."
    )


class PromptSettings(Settings):
    section = "Embedders"
    query_prompt: str | None = Field(
        None, description="Text to put before each query. Default: the model's own prompt, if it has one."
    )
    document_prompt: str | None = Field(
        None, description="Text to put before each document. Default: the model's own prompt, if it has one."
    )


class VectorSettings(PromptSettings):
    section = "Embedders"
    dimensions: int | None = Field(None, ge=1, description="Truncate each embedding to this many dimensions.")
    input_type: Literal["query", "document"] | None = Field(
        None, description="Embed each text as a query or as a document. Default: use the model's default prompt."
    )


class EmbedderTraining(PromptSettings):
    section = "Embedders"
    use_labels: bool = Field(
        True, description="Train on the labelled pairs. With --no-use-labels, train only on the documents."
    )
    mine_negatives: int | None = Field(
        None,
        ge=0,
        le=16,
        description="Add this many similar documents to each query as hard negatives. Default: 1 with a corpus, and "
        "otherwise 0.",
    )
    matryoshka: bool = Field(False, description="Train embeddings that can be truncated with --dimensions.")
    embedding_rate: float | None = Field(
        None,
        gt=0,
        description="The peak learning rate of the token embedding table. Default: the same as --learning-rate with "
        "labels, and higher without.",
    )
    start_share: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Average the trained weights with the starting weights, which get this share. Default: 0.3 when "
        "there are no labels.",
    )
    epochs: int | None = Field(
        None,
        ge=0,
        description="Passes over the data. With 0, the model is only scored and saved. Default: chosen by the size of "
        "the data.",
    )
    batch_size: int | None = Field(None, ge=1, description="Pairs or texts in one optimizer step. Default: 32.")
    patience: int | None = Field(
        None, ge=0, description="Stop early after this many evaluations on dev with no gain. Default: never stop early."
    )

    @model_validator(mode="after")
    def _applies(self) -> Self:
        if given := [name for name in NOT_FOR_VECTORS if getattr(self, name, None)]:
            raise ValueError(f"{flag(given[0])} does not apply to an embedder.")
        if self.start_share and getattr(self, "lora_rank", None):
            raise ValueError("--start-share averages whole weights, so it can't be used with --lora-rank.")
        return self


class EmbedderTeaching(Settings):
    section = "Embedders"
    teacher: OptionalModelName = Field(
        None,
        description="An embedder whose vectors of the documents are learned, for distillation. Labels are then only "
        "scored on. Default with --static and no labels: --model.",
    )


class EmbedderAdaptation(Settings):
    section = "Several runs"
    seeds: int | None = Field(
        None, ge=1, le=1000, description="Train with this many seeds. Default: 3 with labels, and 1 without."
    )


class EmbedderRanking(SeveralModels, PromptSettings, LabelledSettings, ModelSettings):
    section = "Main"
    model: ModelNames = Field(AUTO, description="The checkpoints to rank, by Hub name or folder.")  # type: ignore[assignment]
    best_by: str | None = Field(None, description="The score that ranks the checkpoints, such as hybrid_ndcg_at_10.")
    out: Output = Field(description="The folder to write: the ranking, and the best checkpoint's scores.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")


class FindSettings(ReadSettings):
    section = "Main"
    store: Folder = Field(description="A folder that `extract --level passage` or `--level sentence` wrote.")
    text: Strings = Field(None, description="The queries. Write --text=... for a query that starts with a hyphen.")
    data: Files = Field(None, description="A file of queries, in place of --text.")
    top_k: int = Field(10, ge=1, le=10_000, description="How many documents to return for each query.")
    method: Method = Field(
        "auto",
        description="How to rank the documents. hybrid combines the vectors with BM25, and auto does so where that "
        "helps.",
    )
    duplicates: bool = Field(False, description="List groups of near-duplicate texts, in place of searching.")
    min_score: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Two texts are near-duplicates if their cosine similarity is at least this. Default: chosen from "
        "the store's texts.",
    )
    model: OptionalModelName = Field(
        None, description="The model that made the store, or an export of it. Needed if the model has moved."
    )
    query_prompt: str | None = Field(
        None, description="Text to put before each query. Default: the model's own prompt, if it has one."
    )
    device: str = Field(
        "auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="Where to run: auto, cpu, mps, cuda or cuda:N."
    )
    trust_remote_code: bool = Field(False, description="Run the code that comes with the model. Read that code first.")
    out: OptionalOutput = Field(
        None, description="The .jsonl, .csv, .tsv, .xlsx or .parquet file to write the results to."
    )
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
