"""The settings of `search` and `compare`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from tlkit.config import settings
from tlkit.config.fields import Flag, Hint, OptionalOutput, OwnTask, Settings, Sources
from tlkit.errors import TlkitError, listing, quoted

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
    trials: int = Field(20, ge=1, le=10_000, description="The runs to try, those that are finished among them.")
    space: Annotated[
        dict[str, str] | None,
        BeforeValidator(_ranges),
        Flag(list[str]),
        Hint("Mapping[str, Any] | str | Sequence[str] | None"),
    ] = Field(
        None, description="What to try, such as learning_rate=1e-5:1e-4 epochs=2,3,4. A setting's own flag fixes it."
    )
    prune: bool = Field(True, description="End a trial whose dev score is below the median of the earlier ones.")

    def values_of(self, name: str, text: str) -> tuple[list[Any], bool]:
        """Return the values that `text` names for a setting, and whether they are the ends of a range."""
        if name not in SEARCHABLE:
            raise TlkitError(f"--space can't search {quoted(name)}. It takes {listing(SEARCHABLE)}.")
        words, where = text.split(":" if ":" in text else ","), f"--space {name}={text}"
        rest = {"train": "data", "out": "."}
        values = [getattr(settings.FinetuneSettings.parse({name: word.strip(), **rest}, where), name) for word in words]
        if ":" in text and (len(values) != 2 or values[0] >= values[1]):
            raise TlkitError(f"{where}: write a range as LOW:HIGH.")
        return list(dict.fromkeys(values)), ":" in text


class CompareSettings(Settings):
    section = "Main"
    runs: Sources = Field(description="Run folders, each of one run or of several. The rest are set against the first.")
    split: str | None = Field(None, description="Default: test where every run was scored on it, else dev.")
    by: str | None = Field(
        None, description="The score to compare. Default: the one that picked the first run's epoch."
    )
    task: OwnTask = Field(None, description="The class of a task of your own, as MODULE:CLASS.")
    out: OptionalOutput = Field(None, description="An .html, .md, .csv or .tex file to write the comparison to.")
    overwrite: bool = Field(False, description="Replace --out if it exists.")
