"""Settings that some tasks share between training, scoring and prediction."""

from typing import Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import Data, Settings, Strings


class AnswerSettings(Settings):
    no_answer_threshold: float | None = Field(
        None, description="For qa: give no answer where that leads by more than this. Default: as tuned on dev."
    )
    max_answer_tokens: int | None = Field(
        None, ge=1, description="For qa: the longest answer. Default: 30, or as 99% of the training answers need."
    )


class ChoiceColumnSettings(Settings):
    choice_columns: Strings = Field(None, description="For choice: one column of lists, or a column for each choice.")
    answer_as: Literal["from0", "from1", "letter", "text"] | None = Field(
        None, description="For choice: how a label names the right one. Default: told from the data."
    )


class GenerationSettings(Settings):
    prefix: str | None = Field(None, description="For seq2seq: words to put before each source.")
    beams: int | None = Field(
        None, ge=1, le=100, description="For seq2seq: the width of beam search; 1 is greedy. Default: the model's."
    )
    length_penalty: float | None = Field(None, description="In beam search, above 1 favours long outputs.")
    max_new_tokens: int | None = Field(
        None, ge=1, description="For seq2seq: the longest output. Default: 1.5 times the longest training target."
    )


class DecodingSettings(GenerationSettings):
    top_k: int | None = Field(
        None,
        ge=1,
        description="List this many likeliest classes, answers or tokens for a mask (5). "
        "For seq2seq: sample from this many likeliest tokens.",
    )
    temperature: float | None = Field(None, gt=0, description="For seq2seq: sample, at this temperature.")
    top_p: float | None = Field(
        None, gt=0, le=1, description="For seq2seq: sample from the likeliest tokens that hold this share (nucleus)."
    )
    n_best: int | None = Field(None, ge=1, le=100, description="For seq2seq: list this many beams or samples.")
    seed: int = Field(1, ge=0, lt=2**32, description="Seeds sampling, and the choice of --shots.")

    @model_validator(mode="after")
    def _one_way_of_decoding(self) -> Self:
        samples = bool(self.temperature or self.top_k or self.top_p)
        if samples and (self.beams or 1) > 1:
            raise ValueError("--beams searches, and --temperature, --top-k and --top-p sample. Give one kind.")
        if not samples and self.beams and (self.n_best or 1) > self.beams:
            raise ValueError(f"--n-best {self.n_best} needs as many --beams.")
        return self


class PromptSettings(Settings):
    prompt: str | None = Field(
        None, description="Classify by asking a language model this. It holds {text}, and {pair} for pairs."
    )
    labels: Strings = Field(None, description="With --prompt: each class, as WORDS or as LABEL=WORDS.")
    shots: int = Field(0, ge=0, le=1000, description="With --prompt: put this many solved examples before each text.")
    shots_from: Data = Field(None, description="The labelled file, folder or Hub id that --shots are drawn from.")

    @model_validator(mode="after")
    def _prompt_is_whole(self) -> Self:
        if self.prompt is None:
            if self.labels or self.shots or self.shots_from is not None:
                raise ValueError("--labels, --shots and --shots-from go with --prompt.")
        elif "{text}" not in self.prompt:
            raise ValueError("--prompt needs {text} in it, where each text is to stand.")
        elif len(self.labels or []) < 2:
            raise ValueError("--prompt needs two or more --labels, such as 0=negative 1=positive.")
        elif self.shots and self.shots_from is None:
            raise ValueError("--shots needs --shots-from, a file of labelled examples.")
        return self
