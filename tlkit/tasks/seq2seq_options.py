"""The options of sequence-to-sequence tasks."""

from typing import Self

from pydantic import Field, model_validator

from tlkit.config.fields import ModelName, Settings
from tlkit.tasks.base.top_k import TopKOptions


class GenerationOptions(Settings):
    section = "Generation"
    prefix: str | None = Field(None, description="Words to put before each source.")
    source_language: str | None = Field(None, description="For mBART and NLLB, the code of the sources' language.")
    target_language: str | None = Field(
        None, description="The language code of the outputs, for mBART, NLLB and multilingual Marian."
    )
    beams: int | None = Field(
        None, ge=1, le=100, description="The width of beam search; 1 is greedy. Default: the model's."
    )
    length_penalty: float | None = Field(None, description="In beam search, above 1 favours long outputs.")
    max_new_tokens: int | None = Field(
        None, ge=1, description="The longest output. Default: 1.5 times the longest training target."
    )


class Seq2SeqOptions(GenerationOptions):
    model: ModelName = Field(
        "google/flan-t5-base", description="A Hub name or a folder: T5, BART, mBART, NLLB or Marian."
    )
    learning_rate: float = Field(
        1e-4, gt=0, description="The peak learning rate. T5 often does best at 3e-4, BART at 3e-5."
    )
    label_smoothing: float = Field(0, ge=0, lt=1, description="The share of each target spread over all tokens.")
    score_before: bool = Field(False, description="Also score the model as it is before training.")
    compare_decodings: bool = Field(False, description="Also score greedy, beam and nucleus decoding at the end.")


class DecodingOptions(TopKOptions, GenerationOptions):
    section = "Generation"
    temperature: float | None = Field(None, gt=0, description="Sample, at this temperature.")
    top_p: float | None = Field(
        None, gt=0, le=1, description="Sample from the likeliest tokens that hold this share (nucleus)."
    )
    n_best: int | None = Field(None, ge=1, le=100, description="List this many beams or samples.")

    @model_validator(mode="after")
    def _one_way_of_decoding(self) -> Self:
        samples = bool(self.temperature or self.top_k or self.top_p)
        if samples and (self.beams or 1) > 1:
            raise ValueError("--beams searches, and --temperature, --top-k and --top-p sample. Give one kind.")
        if not samples and self.beams and (self.n_best or 1) > self.beams:
            raise ValueError(f"--n-best {self.n_best} needs as many --beams.")
        return self
