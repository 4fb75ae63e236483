"""Transformer-XL (Dai et al. 2019): a language model that reads a segment at a time, and remembers those before it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from tlkit.lab.layers import END, PAD, FeedForward, Linear, in_fp32, linear, padded, sinusoids, token_table
from tlkit.tasks import (
    Example,
    FromScratch,
    Report,
    Scoring,
    ScratchOptions,
    Settings,
    Tally,
    Task,
    TrainingData,
    Window,
    kinds,
)


class RelativeAttention(nn.Module):
    """A score is the sum of a term for the key's content and one for its distance, each with a learned bias."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(width)
        self.query, self.key, self.value, self.distance, self.output = (
            Linear(width, width, bias=False) for _ in range(5)
        )
        self.content_bias, self.distance_bias = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(width))

    def _by_head(self, states: Tensor) -> Tensor:
        return states.float().unflatten(-1, (self.heads, -1)).transpose(-3, -2)

    def forward(self, seen: Tensor, length: int, farthest: int | None) -> Tensor:
        """The last `length` states ask. Distances beyond the `farthest` count as that."""
        seen, places = self.norm(seen), torch.arange(seen.shape[1], device=seen.device)
        query, distances = self.query(seen[:, -length:]), places[-length:, None] - places
        encoded = self._by_head(self.distance(sinusoids(places.clamp(0, farthest), seen.shape[-1])))
        key, value = self._by_head(self.key(seen)), self._by_head(self.value(seen))
        with in_fp32(seen):
            scores = self._by_head(query + self.content_bias) @ key.mT
            by_distance = self._by_head(query + self.distance_bias) @ encoded.mT
            scores = scores + by_distance.gather(-1, distances.clamp(min=0).expand_as(scores))
            mixed = (scores * key.shape[-1] ** -0.5).masked_fill(distances < 0, -math.inf).softmax(-1) @ value
        return self.output(mixed.transpose(1, 2).flatten(2))


class XlModel(nn.Module):
    def __init__(self, tokens: int, width: int, inner: int, heads: int, depth: int, dropout: float) -> None:
        super().__init__()
        self.embedding, self.dropout, self.norm = token_table(tokens, width), nn.Dropout(dropout), nn.LayerNorm(width)
        self.attentions = nn.ModuleList(RelativeAttention(width, heads) for _ in range(depth))
        self.feed_forwards = nn.ModuleList(FeedForward(width, inner) for _ in range(depth))

    def states(self, ids: Tensor, segment: int, memory: int, farthest: int | None = None) -> Tensor:
        """Each layer keeps its last `memory` inputs for the next segment, and no gradient goes back into them."""
        width, outputs = self.embedding.embedding_dim, []
        memories = [self.embedding.weight.new_zeros(len(ids), 0, width)] * len(self.attentions)
        for states in self.dropout(self.embedding(ids) * width**0.5).split(segment, 1):
            for at, (attention, feed_forward) in enumerate(zip(self.attentions, self.feed_forwards, strict=True)):
                seen = torch.cat([memories[at], states], 1)
                memories[at] = seen[:, max(0, seen.shape[1] - memory) :].detach()
                states = states + self.dropout(attention(seen, states.shape[1], farthest))
                states = states + self.dropout(feed_forward(states))
            outputs.append(states)
        return self.norm(torch.cat(outputs, 1))

    def forward(self, batch: Any) -> Tensor:
        states = self.states(batch["ids"], *batch["sizes"].tolist())[batch["ids"] != PAD]
        parts = zip(states.split(4096), batch["targets"].split(4096), strict=True)
        return torch.cat(
            [
                nn.functional.cross_entropy(linear(x, self.embedding.weight).float(), y, reduction="none")
                for x, y in parts
            ]
        )


class TransformerXlScoring(Scoring):
    task: TransformerXl

    def perfect(self, label: Any) -> dict[str, Any]:
        return {"text": "", "loss": 0.0, "tokens": 1}

    def variants(self) -> dict[str, Task]:
        longer = self.task.changed(scoring_memory=4 * max(self.task.memory, self.task.segment))
        return {"longer_memory": longer, "unigram_counts": self.task.changed(counts_alone=True)}


class TransformerXlReport(Report):
    pipeline = "text-generation"
    error_measure = "perplexity"

    def error_size(self, row: dict[str, Any]) -> float:
        return row["perplexity"]

    def show_error(self, row: dict[str, Any]) -> dict[str, Any]:
        return {}


class TransformerXl(FromScratch):
    """Transformer-XL as a language model. Each line, paragraph or file is one text, and is scored whole."""

    class Options(ScratchOptions):
        section = "Architecture"
        width: int = Field(256, ge=2, multiple_of=2, description="Numbers in a state.")
        inner_width: int = Field(1024, ge=2, description="Numbers inside a feed-forward layer.")
        heads: int = Field(4, ge=1, description="Heads of attention.")
        depth: int = Field(4, ge=1, description="Layers.")
        segment: int = Field(64, ge=1, description="Tokens that are read at a time.")
        memory: int = Field(64, ge=0, description="Earlier states that each layer sees in training.")
        batch_size: int = Field(8, ge=1, description="Windows in one optimizer step.")

        @model_validator(mode="after")
        def _heads_fit(self) -> Self:
            if self.width % self.heads:
                raise ValueError("--width must be a multiple of --heads.")
            return self

    class PredictOptions(Settings):
        section = "Language model"
        scoring_memory: int | None = Field(
            None, ge=0, description="Earlier states that each layer sees. Default: as in training."
        )

    name = "transformer-xl"
    label_kind = replace(kinds.UNLABELLED, has_labels=True, is_implicit=True)
    best_by = "word_perplexity"
    lower_is_better = ("perplexity", "word_perplexity")
    architecture = ("width", "inner_width", "heads", "depth")
    width: int
    inner_width: int
    heads: int
    depth: int
    segment: int
    memory: int
    scoring_memory: int | None
    unigram: np.ndarray | None = None  # each token's loss, for the baseline that uses no model
    counts_alone = False
    scoring = TransformerXlScoring()
    report = TransformerXlReport()

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        tokens = len(self.tokens.tokenizer)
        counts = 1 + np.sum([np.bincount(x, minlength=tokens) for x in data.windows(self).values("targets")], 0)
        self.unigram = -np.log(counts / counts.sum())

    def build(self) -> XlModel:
        return XlModel(len(self.tokens.tokenizer), self.width, self.inner_width, self.heads, self.depth, self.dropout)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Each token of a text is predicted, and its end. For training, a long text is divided into windows."""
        encoded = []
        for ids in self.tokens.texts([example.text for example in examples]):
            whole, count = np.concatenate([[END], ids, [END]]), math.ceil((len(ids) + 1) / self.tokens.max_length)
            parts = np.array_split(np.arange(len(ids) + 1), count if training else 1)
            encoded.append([Window(whole[at], np.arange(len(at)), whole[at + 1]) for at in parts])
        return encoded

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        """The sizes are the segment, the memory, and the farthest distance that training sees."""
        targets = np.concatenate([np.asarray(window.targets) for window in windows], dtype=np.int64)
        sizes = np.array([self.segment, self.memory, self.segment + self.memory - 1])
        return {"ids": padded([window.ids for window in windows]), "targets": targets, "sizes": sizes}

    def run(self, network: Any, batch: Any) -> Tensor:
        if self.scoring_memory is not None:
            batch["sizes"][1] = self.scoring_memory
        return network(batch)

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        losses = self.unigram[windows[0].targets] if self.counts_alone and self.unigram is not None else outputs[0]
        loss = float(losses.sum(dtype=np.float64))
        return {"text": example.text, "perplexity": math.exp(loss / len(losses)), "loss": loss, "tokens": len(losses)}

    @classmethod
    def tally(cls, rows: Sequence[dict[str, Any]], positive: str | None = None) -> Tally:
        """The perplexity of a word, unlike that of a token, can be compared between vocabularies."""
        counts = np.array([[row["loss"], row["tokens"], len(row["text"].split()) + 1] for row in rows])
        return Tally(
            counts, lambda sums: dict(zip(cls.lower_is_better, np.exp(np.minimum(sums[0] / sums[1:], 80)), strict=True))
        )
