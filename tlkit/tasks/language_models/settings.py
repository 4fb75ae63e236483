"""The settings of continued pretraining, in `pretrain` and in `adapt`, and the objective that they choose."""

import math
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from tlkit.config.fields import Assignments, Data, Settings, Sources, flag
from tlkit.config.settings import ReadSettings
from tlkit.config.training import TrainSettings
from tlkit.errors import TlkitError, listing
from tlkit.tasks.language_models.base import LanguageModel
from tlkit.tasks.language_models.clm import Clm
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.language_models.nsp import MlmNsp

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel

OBJECTIVES: dict[str, type[LanguageModel]] = {"mlm": Mlm, "mlm+nsp": MlmNsp, "clm": Clm}
# Pretraining takes these from `adapt` itself. All else starts from the defaults of `pretrain`.
INHERITED = {"model", "general_dev", "trust_remote_code", "encoding", "precision", "quiet", "log_to", "processes"}
INHERITED |= {"device", "fast", "batch_tokens", "gradient_checkpointing", "callbacks"}
NOT_OF_A_STAGE = {"model", "train", "dev", "general_dev", "out", "overwrite", "push_to_hub", "trust_remote_code"}
NOT_OF_A_STAGE |= {"processes", "device", "revision", "like"}


class PretrainSettings(ReadSettings, TrainSettings):
    section = "Pretraining"
    train: Sources = Field(
        description="Files, folders or Hub ids. Blank lines separate documents, or else each line is one."
    )
    dev: Data = Field(None, description="Held-out text. Default: a tenth of the documents of --train.")
    like: Data = Field(
        None, description="Text like the task's. The budget goes to the documents that are most like it."
    )
    general_dev: Data = Field(None, description="General text that is scored before and after, to measure forgetting.")
    objective: Literal["mlm", "mlm+nsp", "clm"] | None = Field(
        None, description="Default: mlm, or for a decoder clm. mlm+nsp adds BERT's next-sentence prediction."
    )
    mask_rate: float | None = Field(
        None, gt=0, lt=1, description="The share of tokens to predict. Default: 0.15, or 0.4 for several passes."
    )
    mask_split: Literal["80/10/10", "50/30/20"] | None = Field(
        None,
        description="The percentages of the chosen tokens that are masked, made random and left unchanged. "
        "Default: 50/30/20 for a run of several passes, and otherwise 80/10/10.",
    )
    dev_mask_rate: float = Field(0.15, gt=0, lt=1, description="The share to predict in the text that is scored.")
    whole_word: bool = Field(False, description="Mask all pieces of a word or none.")
    add_words: int = Field(
        0, ge=0, le=100_000, description="Give this many frequent, fragmented words their own token."
    )
    sampled_softmax: bool | None = Field(
        None, description="Train against a sample of the vocabulary. Default: where that is much faster."
    )
    start_share: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="The starting weights' share in the saved ones. Default: 0.4 after several passes.",
    )
    pack: bool = Field(False, description="Fill each step to --batch-size full blocks, with documents kept apart.")
    max_tokens: int | None = Field(None, ge=1, description="Train on about this many tokens, whatever --epochs says.")
    stream: bool = Field(False, description="Read only the text that --max-tokens or --max-steps can use.")
    epochs: int | None = Field(None, ge=1, description="Passes over the text. Default: up to 40, fewer for more text.")  # type: ignore[assignment]
    learning_rate: float | None = Field(None, gt=0, description="The peak learning rate. Default: by the model's size.")  # type: ignore[assignment]
    batch_size: int | None = Field(
        None, ge=1, description="Blocks in one step. Default: 1,024 tokens, more in a long run."
    )  # type: ignore[assignment]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_tokens and self.max_steps:
            raise ValueError("Give either --max-tokens or --max-steps.")
        if self.stream and not (self.max_tokens or self.max_steps):
            raise ValueError("--stream needs --max-tokens or --max-steps, to know how much to read.")
        if self.start_share and self.lora_rank:
            raise ValueError("--start-share averages whole weights, so it can't be used with --lora-rank.")
        if self.add_words and self.fixes_embeddings:
            raise ValueError("--add-words trains the embeddings, which --lora-rank and --freeze-layers leave fixed.")
        return self

    def objective_for(self, pretrained: "PretrainedModel") -> str:
        return self.objective or ("clm" if pretrained.is_decoder else "mlm")

    def for_a_sample(self) -> Self:
        """Return the settings for timing a few steps on a part of the text, which may be a single document."""
        objective = {"mlm+nsp": "mlm"}.get(self.objective or "", self.objective)
        return self.model_copy(update={"add_words": 0, "max_tokens": None, "max_minutes": None, "objective": objective})

    def task_for(self, pretrained: "PretrainedModel") -> LanguageModel:
        task = OBJECTIVES[self.objective_for(pretrained)]
        task.check_suits(pretrained, dict(self))
        return task(pretrained.tokens(self.max_length, task.training.default_length))

    def sized(self, window: float, max_length: int) -> Self:
        assert self.batch_size
        batch_size = max(1, round(self.batch_size * max_length / window)) if self.pack else self.batch_size
        steps = math.ceil(self.max_tokens / batch_size / window) if self.max_tokens else self.max_steps
        return self.model_copy(update={"batch_size": batch_size, "max_steps": steps})


class AdaptSettings(Settings):
    section = "Pretraining"
    corpus: Sources = Field(None, description="Unlabelled text of the domain, as `pretrain --train` takes it.")
    general_dev: Data = Field(None, description="General text that is scored before and after, to measure forgetting.")
    dapt: Assignments = Field(None, description="Settings of `pretrain` for the corpus, such as max_minutes=60.")
    tapt: Assignments = Field(None, description="Settings of `pretrain` for the text of --train, such as epochs=20.")
    total_minutes: float | None = Field(None, gt=0, description="One budget for the whole job, shared among its runs.")
    select: bool = Field(True, description="If the corpus exceeds the budget, read the text that is most like train.")
    seeds: int = Field(5, ge=1, le=1000, description="Fine-tune each model with this many seeds, from --seed on.")
    keep: Literal["best", "all"] = Field("best", description="The fine-tuned models whose weights stay.")
    published: Assignments = Field(None, description="Other people's scores to show beside these, as tapt=SCORE.")

    def stage(self, text: str, **places: Any) -> PretrainSettings:
        """Return the settings of pretraining on the text of "dapt" or "tapt". `places` are its model, train and out."""
        own = {name.replace("-", "_"): value for name, value in (getattr(self, text) or {}).items()}
        if fixed := sorted(own.keys() & NOT_OF_A_STAGE):
            raise TlkitError(f"{flag(text)} can't set {listing(fixed)}, which `adapt` and its own flags decide.")
        defaults = {name: getattr(self, name) for name in INHERITED}
        return PretrainSettings.parse(defaults | own | places, where=flag(text))

    @model_validator(mode="after")
    def _stages_are_sound(self) -> Self:
        for text in ("dapt", "tapt"):
            self.stage(text, train="text", out=".")
        return self
