"""The settings of `search`, `ablate` and `compare`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from tlkit.config.fields import (
    Data,
    Files,
    Flag,
    Hint,
    ModelName,
    OptionalOutput,
    Output,
    OwnTask,
    Settings,
    Sources,
    flag,
)
from tlkit.config.retrieval import CollectionSettings
from tlkit.config.settings import ColumnSettings, ModelSettings, ProcessSettings
from tlkit.config.training import CardSettings, FinetuneSettings
from tlkit.errors import TlkitError, listing, quoted

BASE = "base"
ARM = re.compile(r"(?!(seed|trial|fold)-|(checkpoints|predictions|logs)$)[a-z0-9][a-z0-9_-]{0,59}")  # a folder's name
SET_BY_THE_JOB = {"out", "seed", "seeds", "folds", "fold", "processes"}
SAME_IN_ALL_ARMS = SET_BY_THE_JOB | {"data", "dev", "test", "dev_target", "test_target"}
SEARCHABLE: dict[str, type] = {
    "learning_rate": float,
    "epochs": int,
    "batch_size": int,
    "weight_decay": float,
    "warmup": float,
    "dropout": float,
    "layer_decay": float,
}


def _ranges(value: Any) -> Any:
    if isinstance(value, dict):
        value = [f"{name}={','.join(map(str, x)) if isinstance(x, list | tuple) else x}" for name, x in value.items()]
    if value is None:
        return None
    pairs = (str(item).partition("=") for item in (value.split() if isinstance(value, str) else value))
    return {name.strip().replace("-", "_"): values.strip() for name, _, values in pairs}


class SearchSettings(Settings):
    section = "Main"
    trials: int = Field(
        20, ge=1, le=10_000, description="The total number of trials. Trials that are already finished count toward it."
    )
    space: Annotated[
        dict[str, str] | None,
        BeforeValidator(_ranges),
        Flag(list[str]),
        Hint("Mapping[str, Any] | str | Sequence[str] | None"),
    ] = Field(
        None,
        description="The ranges or values to try, such as learning_rate=1e-5:1e-4 epochs=2,3,4. A setting that you "
        "give as a flag is not searched.",
    )
    prune: bool = Field(True, description="Stop a trial early if its dev score is below the median of earlier trials.")

    def values_of(self, name: str, text: str) -> tuple[list[Any], bool]:
        """Return the values that `text` names for a setting, and whether they are the ends of a range."""
        if name not in SEARCHABLE:
            raise TlkitError(f"--space can't search {quoted(name)}. It takes {listing(SEARCHABLE)}.")
        words, where = text.split(":" if ":" in text else ","), f"--space {name}={text}"
        rest = {"train": "data", "out": "."}
        values = [getattr(FinetuneSettings.parse({name: word.strip(), **rest}, where), name) for word in words]
        if ":" in text and (len(values) != 2 or values[0] >= values[1]):
            raise TlkitError(f"{where}: write a range as LOW:HIGH.")
        return list(dict.fromkeys(values)), ":" in text


def _assignments(value: Any) -> list[str] | None:
    """Return settings as NAME=VALUE. A name that comes again makes a list."""
    if not isinstance(value, Mapping):
        return shlex.split(value) if isinstance(value, str) else value
    return [
        f"{name}={x}" for name, given in value.items() for x in (given if isinstance(given, list | tuple) else [given])
    ]


def _changes(value: Any) -> Any:
    if isinstance(value, Mapping):
        return [f"{name}: {shlex.join(map(str, _assignments(own) or []))}" for name, own in value.items()]
    return [value] if isinstance(value, str) else value


def assigned(words: list[str]) -> dict[str, Any]:
    values = defaultdict(list)
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"Write each setting as NAME=VALUE, not as {quoted(word)}.")
        values[name.lstrip("-").replace("-", "_")].append(None if value in ("None", "null") else value)
    return {name: given[0] if len(given) == 1 else given for name, given in values.items()}


class AblateSettings(CardSettings, ProcessSettings):
    section = "Main"
    base: ModelName = Field(
        description="The `finetune` recipe to start from: a packaged name, a YAML file or a run folder."
    )
    changes: Annotated[list[str], BeforeValidator(_changes), Hint("Mapping[str, Any] | str | Sequence[str]")] = Field(
        min_length=1, description='The changes to try, each as "NAME: SETTING=VALUE SETTING=VALUE".'
    )
    shared: Annotated[
        list[str] | None, BeforeValidator(_assignments), Hint("Mapping[str, Any] | str | Sequence[str] | None")
    ] = Field(None, description="Settings for every run, as SETTING=VALUE.")
    train: Files = Field(None, description="The training data, in place of the recipe's.")
    dev: Files = Field(None, description="The data that picks each run's best checkpoint, in place of the recipe's.")
    test: Files = Field(None, description="The data to compare on, in place of the recipe's.")
    data: Data = Field(None, description="A folder of splits or a Hub data set, in place of --train, --dev and --test.")
    out: Output = Field(description="The folder to write.")
    seeds: int = Field(3, ge=1, le=1000, description="Train the base and each change with this many seeds.")
    seed: int = Field(1, ge=0, lt=2**32, description="The first seed.")
    by: str | None = Field(
        None, description="The score to compare. Default: the score that picks the base run's best checkpoint."
    )
    task: OwnTask = Field(None, description="The class of a task of your own, as MODULE:CLASS.")
    device: str = ModelSettings.model_fields["device"]  # type: ignore[assignment]
    trust_remote_code: bool = Field(False, description="Run the code that comes with the model. Read that code first.")
    overwrite: bool = Field(False, description="Replace a finished result in --out.")
    quiet: bool = Field(False, description="Print only results and warnings.")
    log_to: ClassVar[None] = None
    push_to_hub: ClassVar[None] = None

    @property
    def arms(self) -> dict[str, dict[str, Any]]:
        """The settings that each arm has beside the recipe's, by its name. The first is the base."""
        shared = assigned(self.shared or [])
        arms = {BASE: shared}
        for name, _, words in (change.partition(":") for change in self.changes):
            name, own = name.strip(), assigned(shlex.split(words))
            if not (own and ARM.fullmatch(name)) or name in arms:
                raise ValueError(
                    f'Write each change as "NAME: SETTING=VALUE", with a new name in lower case, not as {quoted(name)}.'
                )
            if fixed := sorted(own.keys() & SAME_IN_ALL_ARMS):
                raise ValueError(f"The change {name} sets {listing(fixed)}, which must be the same for all runs.")
            arms[name] = shared | own
        return arms

    @model_validator(mode="after")
    def _changes_can_be_read(self) -> Self:
        if given := sorted(self.arms[BASE].keys() & SET_BY_THE_JOB):
            raise ValueError(f"--shared can't set {listing(given)}.")
        return self


READING = ColumnSettings.model_fields | CollectionSettings.model_fields


class CompareSettings(CollectionSettings, ColumnSettings):
    section = "Main"
    runs: Sources = Field(
        description="The run folders. A folder may hold one run or several. Each is compared with the first."
    )
    data: Files = Field(
        None, description="Labelled data to score each model on. Default: use the predictions that each run stored."
    )
    split: str | None = Field(
        None, description="The split to compare on. Default: test if every run was scored on it, and otherwise dev."
    )
    by: str | None = Field(
        None, description="The score to compare. Default: the score that picked the first run's best checkpoint."
    )
    task: OwnTask = Field(None, description="The class of a task of your own, as MODULE:CLASS.")
    out: OptionalOutput = Field(None, description="An .html, .md, .csv or .tex file to write the comparison to.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
    quiet: bool = Field(False, description="Print only results and warnings.")

    @model_validator(mode="after")
    def _reads_data(self) -> Self:
        for name, field in READING.items():
            if self.data is None and getattr(self, name) != field.default:
                raise ValueError(f"{flag(name)} says how to read --data, which is not given.")
        return self
