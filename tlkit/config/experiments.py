"""The settings of `adapt`, `search` and `compare`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tlkit.config import settings, task_runs
from tlkit.config.fields import Assignments, Data, Flag, OptionalOutput, Settings, Sources, flag
from tlkit.config.settings import PretrainSettings
from tlkit.errors import TlkitError, listing, quoted

# Pretraining takes these from `adapt` itself. All else starts from the defaults of `pretrain`.
INHERITED = {"model", "general_dev", "trust_remote_code", "encoding", "precision", "quiet", "log_to", "processes"}
INHERITED |= {"device", "fast", "compile", "batch_tokens", "gradient_checkpointing"}
NOT_OF_A_STAGE = {"model", "train", "dev", "general_dev", "out", "overwrite", "push_to_hub", "trust_remote_code"}
NOT_OF_A_STAGE |= {"processes", "device", "revision"}
TAPT = {"epochs": 20, "learning_rate": 1e-4}

SEARCHABLE: dict[str, type] = {
    "learning_rate": float,
    "epochs": int,
    "batch_size": int,
    "weight_decay": float,
    "warmup": float,
    "dropout": float,
    "layer_decay": float,
}


class AdaptSettings(Settings):
    corpus: Sources = Field(None, description="Unlabelled text of the domain, as `pretrain --train` takes it.")
    general_dev: Data = Field(None, description="Text from outside the domain, scored before and after: forgetting.")
    dapt: Assignments = Field(None, description="Settings of `pretrain` for the corpus, such as max_minutes=60.")
    tapt: Assignments = Field(
        None, description="The same for the task's own text. Default: epochs=20 learning_rate=1e-4."
    )
    seeds: int = Field(3, ge=1, le=1000, description="Fine-tune each model with this many seeds, from --seed on.")
    keep: Literal["best", "all"] = Field("best", description="The fine-tuned models whose weights stay.")
    published: Assignments = Field(None, description="Other people's scores to show beside these, as tapt=SCORE.")

    def stage(self, text: str, **places: Any) -> PretrainSettings:
        """The settings of pretraining on the text of "dapt" or "tapt". `places` are its model, train and out."""
        own = {name.replace("-", "_"): value for name, value in (getattr(self, text) or {}).items()}
        if fixed := sorted(own.keys() & NOT_OF_A_STAGE):
            raise TlkitError(f"{flag(text)} can't set {listing(fixed)}, which `adapt` and its own flags decide.")
        defaults = {name: getattr(self, name) for name in INHERITED} | (TAPT if text == "tapt" else {})
        return PretrainSettings.parse(defaults | own | places, where=flag(text))

    @model_validator(mode="after")
    def _stages_are_sound(self) -> Self:
        if self.dapt and self.corpus is None:
            raise ValueError("--dapt needs --corpus.")
        for text in ("dapt", "tapt"):
            self.stage(text, train="text", out=".")
        return self


def _ranges(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{name}={','.join(map(str, x)) if isinstance(x, list | tuple) else x}" for name, x in value.items()]
    if value is None:
        return None
    pairs = (str(item).partition("=") for item in (value.split() if isinstance(value, str) else value))
    return {name.strip().replace("-", "_"): values.strip() for name, _, values in pairs}


class SearchSettings(Settings):
    trials: int = Field(20, ge=1, le=10_000, description="The runs to try, those that are finished among them.")
    space: Annotated[dict[str, str] | None, BeforeValidator(_ranges), Flag(list[str])] = Field(
        None, description="What to try, such as learning_rate=1e-5:1e-4 epochs=2,3,4. A setting's own flag fixes it."
    )
    prune: bool = Field(True, description="End a trial whose dev score is below the median of the earlier ones.")

    def values_of(self, name: str, text: str) -> tuple[list[Any], bool]:
        """The values that `text` names for a setting, and whether they are the ends of a range."""
        if name not in SEARCHABLE:
            raise TlkitError(f"--space can't search {quoted(name)}. It takes {listing(SEARCHABLE)}.")
        words, where = text.split(":" if ":" in text else ","), f"--space {name}={text}"
        rest = {"train": "data", "out": "."}
        values = [getattr(settings.FinetuneSettings.parse({name: word.strip(), **rest}, where), name) for word in words]
        if ":" in text and (len(values) != 2 or values[0] >= values[1]):
            raise TlkitError(f"{where}: write a range as LOW:HIGH.")
        return list(dict.fromkeys(values)), ":" in text


class AdaptClassifySettings(AdaptSettings, settings.ClassifyRun):
    pass


class AdaptRegressSettings(AdaptSettings, settings.RegressRun):
    pass


class AdaptNerSettings(AdaptSettings, settings.NerRun):
    pass


class AdaptTagSettings(AdaptSettings, settings.TagRun):
    pass


class AdaptQaSettings(AdaptSettings, task_runs.QaRun):
    pass


class AdaptChoiceSettings(AdaptSettings, task_runs.ChoiceRun):
    pass


class SearchClassifySettings(SearchSettings, settings.ClassifyRun):
    pass


class SearchRegressSettings(SearchSettings, settings.RegressRun):
    pass


class SearchNerSettings(SearchSettings, settings.NerRun):
    pass


class SearchTagSettings(SearchSettings, settings.TagRun):
    pass


class SearchQaSettings(SearchSettings, task_runs.QaRun):
    pass


class SearchChoiceSettings(SearchSettings, task_runs.ChoiceRun):
    pass


class SearchSeq2SeqSettings(SearchSettings, task_runs.Seq2SeqRun):
    pass


class CompareSettings(Settings):
    runs: Sources = Field(description="Run folders, each of one run or of several. The rest are set against the first.")
    split: str | None = Field(None, description="Default: test where every run was scored on it, else dev.")
    by: str | None = Field(
        None, description="The score to compare. Default: the one that picked the first run's epoch."
    )
    out: OptionalOutput = Field(None, description="An .html file to write the comparison to.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
