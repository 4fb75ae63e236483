"""The one option that several unrelated tasks share."""

from pydantic import Field

from tlkit.config.fields import Settings


class TopKOptions(Settings):
    section = "Output"
    top_k: int | None = Field(
        None,
        ge=1,
        description="List this many likeliest classes, answers or tokens for a mask (5). "
        "In generation, sample from this many likeliest tokens.",
    )
