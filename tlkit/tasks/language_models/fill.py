"""Filling in the masks of a text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window, overlapping_cuts
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch

SPELLINGS = ("[MASK]", "<mask>")  # either serves for any model
TOP_K = 5


class Fill(BaseTask):
    """Each mask is one token, and is guessed with the others still masked."""

    def __init__(self, tokens: Tokens, top_k: int | None) -> None:
        self.tokens, self.tokenizer = tokens, tokens.tokenizer
        self.top_k = min(top_k or TOP_K, len(self.tokenizer))
        self.mask = re.compile("|".join(map(re.escape, {self.tokenizer.mask_token, *SPELLINGS})))

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        tokens, encoded = self.tokens, []
        spelled = [self.mask.subn(lambda _: self.tokenizer.mask_token, example.text) for example in examples]
        for example, (_, count), ids in zip(examples, spelled, tokens.texts([x for x, _ in spelled]), strict=True):
            masks = np.flatnonzero(ids == self.tokenizer.mask_token_id)
            if len(masks) != count:
                raise TlkitError(f"{example.where}: write each mask as {self.tokenizer.mask_token}, between spaces.")
            windows = []
            for cut in overlapping_cuts(len(ids), tokens.capacity()):
                if len(owned := masks[slice(*masks.searchsorted([cut.own_start, cut.own_end]))]):
                    windows.append(Window(tokens.frame(ids[cut.start : cut.end]), owned - cut.start + tokens.offset))
            encoded.append(windows)
        return encoded

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Keep a probability and an id for each guess. Some models have more outputs than their tokenizer has ids."""
        import torch

        scores, ids = outputs.float().softmax(-1)[:, : len(self.tokenizer)].topk(self.top_k)
        return torch.stack([scores, ids.float()], dim=-1)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        masks = [
            {
                "start": match.start(),
                "end": match.end(),
                "top": [
                    {"token": self.tokenizer.decode([int(id)]).strip(), "score": score} for score, id in top.tolist()
                ],
            }
            for match, top in zip(self.mask.finditer(example.text), (x for rows in outputs for x in rows), strict=True)
        ]
        return {"text": example.text, "masks": masks}
