"""The settings of the commands that train, or that check training data."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tlkit.config.fields import (
    Callbacks,
    Data,
    Files,
    Hint,
    LabelMap,
    ModelName,
    Name,
    OptionalModelName,
    OptionalOutput,
    Output,
    Settings,
    Strings,
    flag,
)
from tlkit.config.settings import (
    DEFAULT_MODEL,
    BestSettings,
    ColumnSettings,
    ModelSettings,
    ProcessSettings,
    TrustSettings,
)
from tlkit.config.transfer import TransferSettings

CHOSEN = ("learning_rate", "epochs", "batch_size", "eval_every", "patience", "few_shot", "refit")  # where left open
NO_DEV = "none"
GlueName = Literal["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"]


def glue_name(name: object) -> str:
    """Return the Hub's spelling of a task's name: SST-2 is sst2."""
    return str(name).lower().replace("-", "").replace("_", "")


def _glue_names(value: str | list[str] | None) -> list[str] | None:
    if value is None:
        return None
    items = [value] if isinstance(value, str) else value
    return list(dict.fromkeys(glue_name(name) for item in items for name in str(item).split(",")))


class CardSettings(Settings):
    section = "Running the job"
    notes: Strings = Field(None, description="Paragraphs for the model card, such as the credit for the data.")


class OptimizerSettings(Settings):
    section = "Optimizer"
    epochs: int = Field(3, ge=1, description="Passes over the training data.")
    learning_rate: float = Field(3e-5, gt=0, description="The peak learning rate.")
    warmup: float = Field(
        0.1, ge=0, lt=1, description="The share of steps over which the learning rate rises to its peak."
    )
    schedule: Literal["linear", "cosine", "constant", "slanted"] = Field(
        "linear",
        description="How the learning rate changes after warm-up. slanted is ULMFiT's triangle, which starts and ends "
        "at 1/32 of the peak.",
    )
    weight_decay: float = Field(
        0.01, ge=0, description="AdamW's weight decay. It does not apply to biases and normalisation layers."
    )
    adam_beta1: float = Field(0.9, ge=0, lt=1, description="AdamW's first beta.")
    adam_beta2: float = Field(0.999, ge=0, lt=1, description="AdamW's second beta.")
    adam_epsilon: float = Field(1e-8, gt=0, description="AdamW's epsilon.")
    max_grad_norm: float = Field(1.0, ge=0, description="Clip gradients to this norm; 0 turns clipping off.")
    patience: int = Field(
        3, ge=0, description="Stop early after this many evaluations on dev with no gain. 0 never stops early."
    )
    seed: int = Field(1, ge=0, lt=2**32, description="The random seed for new weights, data order, masks and dropout.")


class TrainSettings(CardSettings, TransferSettings, OptimizerSettings, ProcessSettings, ModelSettings):
    section = "Training"
    out: Output = Field(description="The folder to write.")
    overwrite: bool = Field(
        False, description="Replace what --out holds: a finished result, or an unfinished run with other settings."
    )
    max_steps: int | None = Field(None, ge=1, description="Train for this many optimizer steps. It overrides --epochs.")
    max_minutes: float | None = Field(
        None, gt=0, description="Shorten the schedule so that training ends in about this many minutes."
    )
    batch_size: int = Field(
        16, ge=1, description="Texts in one optimizer step. Each window of a long text counts as one."
    )
    micro_batch_size: int | None = Field(
        None,
        ge=1,
        description="The most texts or windows in one forward pass. A lower number saves memory, and gradient "
        "accumulation keeps the batch size the same.",
    )
    dropout: float | None = Field(
        None, ge=0, lt=1, description="Set all of the model's dropout rates to this. Default: the model's own rates."
    )
    eval_every: int | None = Field(
        None, ge=1, description="Steps between evaluations on dev. Default: once an epoch, or about ten times in a run."
    )
    save_every: int | None = Field(
        None, ge=1, description="Steps between checkpoints. Default: at each evaluation on dev, and every ten minutes."
    )
    log_to: Strings = Field(
        None, description="Experiment trackers to log to through Accelerate, such as tensorboard or wandb."
    )
    push_to_hub: str | None = Field(
        None, description="Upload the model to this Hub repository. A new repository is private."
    )
    callbacks: Callbacks = Field(
        None, description="Functions that get an Event after each step and each evaluation on dev."
    )

    def sized(self, window: float, max_length: int) -> Self:
        """Return the settings with sizes in windows and steps, given the mean number of tokens in a `window`."""
        return self


class LabelledSettings(ColumnSettings):
    section = "Reading the data"
    train: Files = Field(None, description="The training data: one or more files, or a folder.")
    dev: Files = Field(
        None,
        description="The validation data, which picks the best checkpoint. Default: rows held out from --train. With "
        "`--dev none`, every row is trained on.",
    )
    test: Files = Field(
        None, description="Data to score once, after training. If there are several files, each gets its own scores."
    )
    data: Data = Field(None, description="A folder of splits or a Hub data set, in place of --train, --dev and --test.")
    train_split: str | None = Field(
        None, description="The name of the training split in --data, if it has an unusual name."
    )
    dev_split: str | None = Field(None, description="The name of the dev split in --data, if it has an unusual name.")
    test_split: str | None = Field(None, description="The name of the test split in --data, if it has an unusual name.")
    train_target: Data = Field(None, description="A file with the label or target of each line of --train.")
    dev_target: Data = Field(None, description="A file with the label or target of each line of --dev.")
    test_target: Data = Field(None, description="A file with the label or target of each line of --test.")

    @property
    def has_no_dev(self) -> bool:
        return isinstance(self.dev, str) and self.dev.lower() == NO_DEV

    @model_validator(mode="after")
    def _one_kind_of_source(self) -> Self:
        searches = hasattr(self, "queries")
        other = any(getattr(self, x) is not None for x in ("corpus", "dev", "test")) if searches else False
        other = other or (getattr(self, "names", None) is not None and hasattr(self, "unlabelled"))
        if self.data is None and self.train is None and not (other or getattr(self, "labels", None)):
            names = " With no labelled rows, name the classes with --labels." * hasattr(self, "labels")
            names += " With no labels, give the documents as --corpus." * searches
            raise ValueError(f"Give --train FILE, or --data with a folder of splits or a Hub id.{names}")
        dev = None if self.has_no_dev else self.dev
        if self.data is not None and any(split is not None for split in (self.train, dev, self.test)):
            raise ValueError("Give either --data or --train, --dev and --test, not both.")
        for name in ("train", "dev", "test"):
            if getattr(self, f"{name}_target") is not None and getattr(self, name) is None:
                raise ValueError(f"--{name}-target needs --{name}, the file of its texts.")
        return self


class ChosenSettings(Settings):
    """The settings that follow the model and the data where they are left open."""

    section = "Training"
    epochs: int | None = Field(
        None, ge=1, description="Passes over the training data. Default: 3, or more for a small data set."
    )
    learning_rate: float | None = Field(
        None, gt=0, description="The peak learning rate. Default: chosen by the model's size."
    )
    batch_size: int | None = Field(
        None,
        ge=1,
        description="Texts in one optimizer step. Each window of a long text counts as one. Default: 16 texts or 32 "
        "sentences, and fewer for a small data set.",
    )
    patience: int | None = Field(
        None,
        ge=0,
        description="Stop early after this many evaluations on dev with no gain. 0 never stops early. Default: 3 if "
        "you give --epochs, and otherwise 0.",
    )
    refit: bool | None = Field(
        None,
        description="When there is no --dev, estimate the scores with pilot runs on held-out rows, and then train on "
        "every row. Default: on for a small data set.",
    )


class FinetuneSettings(ChosenSettings, BestSettings, LabelledSettings, TrainSettings):  # type: ignore[misc]
    pass


class StaticSettings(Settings):
    section = "Ways to transfer"
    static: bool = Field(
        False,
        description="Train a static model: a table of token vectors with no layers, which is made from --model. It is "
        "many times as fast, and blind to word order.",
    )

    @model_validator(mode="after")
    def _has_no_layers(self) -> Self:
        by_layer = ("few_shot", "lora_rank", "reinit_layers", "gradual_unfreezing", "unfreeze_every")
        if self.static and (given := [name for name in by_layer if getattr(self, name, None)]):
            raise ValueError(f"{flag(given[0])} needs layers, and a --static model has none. Leave one out.")
        if self.static and getattr(self, "unlabelled", None) is not None and not getattr(self, "teacher", None):
            raise ValueError("A --static model learns from --unlabelled through a --teacher. Train one first.")
        return self


class TeacherSettings(Settings):
    section = "Unlabelled text"
    unlabelled: Files = Field(
        None,
        description="Unlabelled text to learn from: one or more files, or a folder. Most tasks need a --teacher to "
        "label it.",
    )
    unlabelled_column: Name = Field(
        None, description="The column of texts in --unlabelled, by name or number. Default: the same as in --train."
    )
    teacher: OptionalModelName = Field(
        None,
        description="A model that labels --unlabelled, for distillation. --model is then the student, which is MiniLM "
        "by default. Give --train too or, for classes, --labels.",
    )
    teacher_label_map: LabelMap = Field(None, description="The teacher's labels to rename, as OLD=NEW OLD=NEW.")

    @model_validator(mode="after")
    def _text_has_a_use(self) -> Self:
        if self.teacher is not None and self.unlabelled is None:
            raise ValueError("--teacher needs --unlabelled, the text that it labels.")
        if (
            self.unlabelled is not None
            and self.teacher is None
            and not {"use_names", "names"} & type(self).model_fields.keys()
        ):
            raise ValueError("For this task, --unlabelled needs a --teacher that labels it.")
        return self


class SeedsSettings(Settings):
    section = "Several runs"
    seeds: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="Train once with each of this many seeds, starting at --seed. Each run gets a folder in --out.",
    )


class RepeatSettings(SeedsSettings):
    section = "Several runs"
    folds: int | None = Field(
        None, ge=2, le=100, description="Cross-validate with this many folds of the training data."
    )
    fold: int | None = Field(None, ge=1, description="Run only this one of the --folds, counted from 1.")

    @model_validator(mode="after")
    def _fold_exists(self) -> Self:
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError(f"--fold {self.fold} needs --folds {max(2, self.fold)} or more.")
        return self


class CheckSettings(TrustSettings, LabelledSettings):
    section = "Model"
    model: OptionalModelName = Field(
        None, description="A Hub name or a folder. The model's tokenizer measures the length of the texts."
    )
    max_length: int | None = Field(
        None, ge=4, description="The most tokens that the model reads at once. Default: the same as in finetune."
    )
    suspects: bool = Field(
        False, description="List the labels that are most likely wrong, judged by the embeddings of --model."
    )
    quiet: bool = Field(False, description="Print only results and warnings.")


class GlueSettings(ChosenSettings, SeedsSettings, TrainSettings):  # type: ignore[misc]
    section = "Main"
    model: ModelName = Field(DEFAULT_MODEL, description="A Hub name or a folder.")
    data: Data = Field("nyu-mll/glue", description="A Hub data set, or a folder that holds a folder for each task.")
    tasks: Annotated[list[GlueName] | None, BeforeValidator(_glue_names), Hint("str | Sequence[str] | None")] = Field(
        None, description="The tasks to run. Default: all nine."
    )
    submission: OptionalOutput = Field(None, description="A .zip file to write the leaderboard's test predictions to.")


class DemoSettings(Settings):
    section = "Main"
    model: ModelName = Field("distilbert/distilroberta-base", description="A Hub name or a folder.")
    out: Output = Field(Path("runs/demo"), description="The folder to write. An earlier demo in it is replaced.")
    quiet: bool = Field(False, description="Print only results and warnings.")
