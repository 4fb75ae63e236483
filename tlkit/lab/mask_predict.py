"""Mask-Predict (Ghazvininejad et al. 2019): writing all tokens at once, and then redoing the least sure."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tlkit.lab.layers import END, PAD
from tlkit.lab.search import Hypothesis
from tlkit.lab.transformer import Transformer, TransformerModel, TransformerOptions
from tlkit.lab.translation import MASK, TranslationScoring
from tlkit.tasks import Settings, Task, Window

LENGTH_WEIGHT = 0.1


class MaskedModel(TransformerModel):
    """The decoder sees in both directions. The state of the source's end predicts the output's length."""

    is_causal = False

    def __init__(self, tokens: int, longest: int, options: TransformerOptions) -> None:
        super().__init__(tokens, longest, options)
        self.length = nn.Linear(options.width, longest)

    def length_logits(self, memory: Tensor, real: Tensor) -> Tensor:
        return self.length(memory[torch.arange(len(real)), real.sum(1) - 1]).float()

    def forward(self, batch: Any) -> Tensor:
        memory, real, cost = self.encode(batch["source"])
        lengths = (batch["written"] != PAD).sum(1) - 1
        of_length = nn.functional.cross_entropy(self.length_logits(memory, real), lengths, reduction="none")
        return self.losses(batch, memory, real, cost + LENGTH_WEIGHT * of_length)

    def mask_predict(self, source: Tensor, tags: Tensor, iterations: int, candidates: int) -> list[Hypothesis]:
        """Decode each of the likeliest lengths, and return the candidate with the best mean log probability."""
        memory, real, _ = self.encode(source)
        logits = self.length_logits(memory, real)[:, 1:]
        candidates = min(candidates, logits.shape[1])
        lengths = logits.topk(candidates).indices.reshape(-1, 1) + 1
        memory, real, tags = (x.repeat_interleave(candidates, 0) for x in (memory, real, tags))
        masked = torch.arange(int(lengths.max()), device=source.device) < lengths
        tokens, scores = torch.full_like(masked, PAD, dtype=torch.long), torch.zeros_like(masked, dtype=torch.float32)
        for done in range(1, iterations + 1):
            states, _ = self.decode(torch.cat([tags[:, None], tokens.masked_fill(masked, MASK)], 1), memory, real)
            predicted = self.log_probabilities(states[:, 1:][masked])
            predicted[:, END] = -math.inf
            scores[masked], tokens[masked] = predicted.max(-1)
            ranks = scores.masked_fill(tokens == PAD, math.inf).argsort(1).argsort(1)
            masked = ranks < lengths * (iterations - done) // iterations
        best = (scores.sum(1, keepdim=True) / lengths).view(-1, candidates).argmax(1)
        rows = (best + candidates * torch.arange(len(best), device=best.device)).tolist()
        return [Hypothesis(tokens[row, : int(lengths[row])].tolist(), scores[row].sum().item()) for row in rows]


class MaskPredictScoring(TranslationScoring):
    task: MaskPredict

    def variants(self) -> dict[str, Task]:
        return {f"iterations_{count}": self.task.changed(iterations=count) for count in (1, 2, 4)} | super().variants()


class MaskPredict(Transformer):
    """A conditional masked language model, decoded by Mask-Predict."""

    class Options(TransformerOptions):
        iterations: int = Field(10, ge=1, description="Passes of the decoder for each output.")
        length_penalty: float = Field(1.0, ge=1, le=1, description="Candidates are always ranked by their mean.")
        beams: int = Field(3, ge=1, le=100, description="Lengths to try for each output.")
        also_exact: int = Field(0, ge=0, le=0, description="Exact search needs a model that writes token by token.")

    class PredictOptions(Settings):
        section = "Generation"
        iterations: int | None = Field(None, ge=1, description="Passes of the decoder for each output.")
        beams: int | None = Field(None, ge=1, le=100, description="Lengths to try for each output.")
        language: str | None = Field(None, description="The language to write, for rows with no column `language`.")

    name = "mask-predict"
    Model = MaskedModel
    iterations: int
    scoring = MaskPredictScoring()

    def draw(self, window: Window, key: tuple[int, ...]) -> Window:
        """Mask any number of the target's tokens, each number as often as any other."""
        random, (read, written) = np.random.default_rng(key), np.asarray(window.segments)
        positions = 1 + random.permutation(written - 1)[: random.integers(1, written)]
        ids = window.ids.copy()
        ids[read + positions] = MASK
        return replace(window, ids=ids, positions=positions, targets=window.ids[read + positions])

    def search(self, module: Any, source: Tensor, tags: Tensor) -> list[Hypothesis]:
        return module.mask_predict(source, tags, self.iterations, self.beams)
