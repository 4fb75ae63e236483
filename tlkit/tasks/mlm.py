"""Masked language modelling."""

import math
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch

from tlkit.data.examples import Example
from tlkit.data.tokens import Tokens
from tlkit.data.windows import Window
from tlkit.errors import TlkitError
from tlkit.models.batch import Batch
from tlkit.models.checkpoint import Checkpoint
from tlkit.tasks.base import ScoredTask

# Of the chosen tokens, these shares become the mask and a random token. The rest stay as they are.
MASKED, REPLACED = 0.8, 0.1


class Mlm(ScoredTask):
    name = "mlm"
    head = "mlm"
    shape = "unlabelled"
    pipeline = "fill-mask"
    default_length = 256
    best_by = "perplexity"
    options = ("top_k",)
    top_k: int | None = None

    def __init__(self, tokens: Tokens, mask_rate: float = 0.15) -> None:
        super().__init__(tokens)
        self.mask_rate, self.mask_id = mask_rate, tokens.tokenizer.mask_token_id
        if self.mask_id is None:
            raise TlkitError("This model's tokenizer has no mask token, so it is not a masked language model.")
        self.is_special = np.zeros(len(tokens.tokenizer), dtype=bool)
        self.is_special[tokens.tokenizer.all_special_ids] = True
        self.ordinary_ids = np.flatnonzero(~self.is_special)

    @classmethod
    def for_inference(cls, tokens: Tokens, labels: list[str], record: dict[str, Any]) -> Self:
        return cls(tokens, record["mask_rate"]) if record else cls(tokens)

    def load_for_training(self, checkpoint: Checkpoint, **changes: Any) -> Any:
        return checkpoint.load(self.head, may_be_new=True, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Each document in blocks of about equal length. For training, `picks` are the tokens that may be chosen."""
        encoded = []
        for ids in self.tokens.texts([example.text for example in examples]):
            parts = np.array_split(ids, max(1, math.ceil(len(ids) / self.tokens.capacity())))
            blocks = [Window(block, np.flatnonzero(~self.is_special[block])) for block in map(self.tokens.frame, parts)]
            blocks = [block for block in blocks if len(block.picks)]
            # A block's own content seeds its masks for scoring: the same in any order, batch or run.
            encoded.append(blocks if training else [self.draw(b, (zlib.crc32(b.ids.tobytes()),)) for b in blocks])
        return encoded

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        random = np.random.default_rng(key)
        # Rounded at random to keep the rate, but never to none: every block has a loss.
        count = max(1, math.floor(self.mask_rate * len(window.picks) + random.random()))
        picks = np.sort(random.choice(window.picks, count, replace=False))
        ids, roll = window.ids.copy(), random.random(count)
        ids[picks[roll < MASKED]] = self.mask_id
        replaced = picks[roll >= 1 - REPLACED]
        ids[replaced] = self.ordinary_ids[random.integers(len(self.ordinary_ids), size=len(replaced))]
        return Window(ids, picks, window.ids[picks])

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return self.loss(outputs, batch["targets"])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> tuple[float, int]:
        """The summed loss and the number of targets."""
        return sum(float(losses.sum(dtype=np.float64)) for losses in outputs), sum(map(len, outputs))

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        """For the predictions of `Fill`."""
        rows = [
            {"start": mask["start"], "end": mask["end"], "rank": rank, **guess}
            for mask in prediction["masks"]
            for rank, guess in enumerate(mask["top"], 1)
        ]
        return rows or [dict.fromkeys(("start", "end", "rank", "token", "score"))]

    def score(self, predictions: list[Any], gold: list[Any], positive_label: str | None) -> dict[str, Any]:
        targets = sum(count for _, count in predictions)
        if not targets:
            raise TlkitError("The held-out text has no token that this model knows. Is it for this language?")
        loss = sum(total for total, _ in predictions) / targets
        return {"perplexity": math.exp(min(loss, 700)), "loss": loss, "masked_tokens": targets}

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        raise TlkitError("--metric does not apply to a language model, which is scored by perplexity.")
