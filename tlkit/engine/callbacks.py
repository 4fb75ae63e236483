"""What the functions in `callbacks=` are given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass
class Event:
    """An optimizer step or a score on dev, as it happens."""

    kind: Literal["step", "dev"]
    out: Path  # the run's folder, which tells the runs of one job apart
    step: int  # counted from 1
    steps: int  # that the schedule has
    epoch: float
    loss: float  # of this step or, for "dev", the mean since the last score
    learning_rate: float
    scores: dict[str, Any] = field(default_factory=dict)  # for "dev"
    stops: bool = field(default=False, repr=False)

    def stop(self) -> None:
        """End this run's training. It is scored, and its best checkpoint is saved, as after its last step."""
        self.stops = True
