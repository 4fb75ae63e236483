"""What the lab's encoder-decoders share: their windows, their loss and their decoding.

A window holds the source and its end, and then what the decoder reads. That starts with a tag, which names the
language to write in if the rows have a column `language` (after Johnson et al. 2017).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from tlkit import TlkitError
from tlkit.lab.layers import END, PAD, linear, padded
from tlkit.lab.search import Hypothesis, Step, beam_search, exact_search
from tlkit.tasks import (
    Example,
    FromScratch,
    FromScratchTraining,
    LabelSpace,
    Predicting,
    ScratchOptions,
    Settings,
    Split,
    Task,
    TextOutputs,
    TextOutputsPredicting,
    TextOutputsScoring,
    TrainingData,
    Window,
)

MASK, START, BACK = 2, 3, 4  # BACK is the tag of the sources' own language
SPECIAL = ["<pad>", "</s>", "<mask>", "<start>", "<back>"]
SEARCHES = ("exact", "beam", "greedy")


class EncoderDecoder(nn.Module):
    """A subclass has `embedding`, which is its output layer too, `encode` and `decode`."""

    embedding: nn.Embedding
    label_smoothing, special_tokens = 0.0, len(SPECIAL)

    def encode(self, source: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        """Return the states, which of them are real, and a cost for each sentence to add to the loss."""
        raise NotImplementedError

    def decode(self, tokens: Tensor, memory: Tensor, real: Tensor) -> tuple[Tensor, Tensor | float]:
        """Return a state for each token, and a cost for each sentence."""
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.embedding.weight).float()

    def log_probabilities(self, states: Tensor) -> Tensor:
        """No output holds a special token other than the end."""
        scores = self.logits(states).log_softmax(-1)
        scores[..., PAD], scores[..., END + 1 : self.special_tokens] = -math.inf, -math.inf
        return scores

    def forward(self, batch: Any) -> Tensor:
        return self.losses(batch, *self.encode(batch["source"]))

    def losses(self, batch: Any, memory: Tensor, real: Tensor, cost: Tensor | float) -> Tensor:
        states, more = self.decode(batch["written"], memory, real)
        logits = self.logits(states[batch["rows"], batch["positions"]])
        losses = nn.functional.cross_entropy(
            logits, batch["targets"], reduction="none", label_smoothing=self.label_smoothing
        )
        return losses + (losses.new_zeros(len(states)) + cost + more)[batch["rows"]]

    def stepper(self, source: Tensor, tags: Tensor) -> Step:
        """Return what a search extends its prefixes with. It keeps no cache, so that any decoder serves."""
        memory, real, _ = self.encode(source)

        def step(rows: Tensor, prefixes: Tensor) -> Tensor:
            states, _ = self.decode(torch.cat([tags[rows, None], prefixes], 1), memory[rows], real[rows])
            return self.log_probabilities(states[:, -1])

        return step


class SearchOptions(Settings):
    section = "Generation"
    beams: int | None = Field(None, ge=1, le=100, description="The width of beam search; 1 is greedy.")
    length_penalty: float | None = Field(
        None, description="Beams are ranked by log probability over length to this power."
    )
    language: str | None = Field(None, description="The language to write, for rows with no column `language`.")
    exact_search: int | None = Field(
        None,
        ge=1,
        description="Find the likeliest output, extending up to this many prefixes, and count search errors.",
    )


class TranslationOptions(ScratchOptions):
    width: int = Field(256, ge=2, multiple_of=2, description="Numbers in a state.")
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="The share of each target spread over all tokens.")
    beams: int = Field(4, ge=1, le=100, description="The width of beam search; 1 is greedy.")
    length_penalty: float = Field(1.0, description="Beams are ranked by log probability over length to this power.")
    also_exact: int = Field(0, ge=0, description="At the end, also score with this --exact-search.")


class TranslationLabels(LabelSpace):
    task: Translation

    def align(self, gold: Split) -> Split:
        self.task.predicting.check_inputs(gold)
        return gold


class TranslationTraining(FromScratchTraining):
    default_length = 128


class TranslationScoring(TextOutputsScoring):
    task: Translation

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        """With --exact-search, add how often each search misses the likeliest output, and how often it is empty."""
        scores = super().score(predictions, gold)
        if "searches" not in predictions[0]:
            return scores
        found = {name: [x["searches"][name] for x in predictions] for name in SEARCHES}
        for name, own in found.items():
            scores[f"{name}_empty"] = fmean(not x["output"] for x in own)
            if name != "exact":
                misses = (best["output"] != x["output"] for best, x in zip(found["exact"], own, strict=True))
                scores |= {f"{name}_search_errors": fmean(misses), f"{name}_bleu": super().score(own, gold)["bleu"]}
        return scores | {"capped": fmean(x["capped"] for x in predictions)}

    def variants(self) -> dict[str, Task]:
        exact = {"exact_search": self.task.changed(exact_search=self.task.also_exact)} if self.task.also_exact else {}
        return exact | {self.task.control: self.task.changed(wrong_source=True)}


class TranslationPredicting(TextOutputsPredicting):
    task: Translation

    def check_inputs(self, examples: Any) -> None:
        for example in examples:
            self.task.tag(example)

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [{name: prediction[name] for name in ("output", "score", "finished", "capped") if name in prediction}]

    def caveats(self, prediction: Any) -> list[str]:
        cut = Predicting.caveats(self, prediction)
        return cut + ["reached the longest output, and may be incomplete."] * (prediction.get("finished") is False)


class Translation(FromScratch, TextOutputs):
    """A subclass gives `module`."""

    best_by = "bleu"
    Options: ClassVar[type[Settings]] = TranslationOptions
    PredictOptions: ClassVar[type[Settings]] = SearchOptions
    width: int
    label_smoothing: float
    beams: int
    length_penalty: float
    also_exact: int
    language: str | None = None
    exact_search: int | None = None
    languages: Sequence[str] = ("",)  # that the training rows name; "" is none
    control, wrong_source = "wrong_source", False
    label_space = TranslationLabels()
    training = TranslationTraining()
    scoring = TranslationScoring()
    predicting = TranslationPredicting()

    def module(self, tokens: int) -> EncoderDecoder:
        """Return new weights for a vocabulary of so many tokens."""
        raise NotImplementedError

    def build(self) -> EncoderDecoder:
        module = self.module(len(self.tokens.tokenizer))
        module.label_smoothing, module.special_tokens = (
            self.label_smoothing,
            len(SPECIAL) + sum(map(bool, self.languages)),
        )
        return module

    @classmethod
    def special_tokens(cls, train: Split) -> list[str]:
        return SPECIAL + [f"<to {name}>" for name in _languages(train) if name]

    def initialize(self, data: TrainingData) -> None:
        super().initialize(data)
        self.languages = _languages(data.all_train or data.train)

    def state(self) -> dict[str, Any]:
        return {"languages": list(self.languages)}

    def restore(self, record: dict[str, Any]) -> None:
        self.languages = record["languages"]

    def tag(self, example: Example) -> int:
        name = _language(example) or self.language or (self.languages[0] if len(self.languages) == 1 else "")
        if name not in self.languages:
            known = ", ".join(filter(None, self.languages)) or "only one, with no name"
            raise TlkitError(
                f"{example.where}: name a language of this model ({known}) in a column `language` or --language."
            )
        return self.tokens.tokenizer.convert_tokens_to_ids(f"<to {name}>") if name else START

    def window(self, source: np.ndarray, tag: int, target: np.ndarray | None) -> Window:
        """Return a window to train on or, without a target, to decode."""
        room = self.tokens.max_length - 1
        cut = len(source) > room or (target is not None and len(target) > room)
        read, written = np.append(source[:room], END), np.append(tag, [] if target is None else target[:room])
        ids, segments = np.concatenate([read, written]).astype(np.int32), np.array([len(read), len(written)])
        if target is None:
            return Window(
                ids, np.zeros(len(SEARCHES) if self.exact_search else 1, int), truncated=cut, segments=segments
            )
        targets = np.append(target, END)[: len(written)]
        return Window(ids, np.arange(len(targets)), targets, truncated=cut, segments=segments)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        sources = self.tokens.texts([x.text for x in self.shown(examples)])
        targets: Any = self.tokens.texts([x.label for x in examples]) if training else [None] * len(examples)
        return [[self.window(*row)] for row in zip(sources, map(self.tag, examples), targets, strict=True)]

    def shown(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Return the examples whose sources the model reads. For the control, each gets that of a distant one."""
        half = len(examples) // 2 if self.wrong_source else 0
        return [*examples[half:], *examples[:half]]

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        sources, written = zip(*(np.split(x.ids, np.asarray(x.segments)[:1]) for x in windows), strict=True)
        arrays = {"source": padded(sources), "written": padded(written)}
        if windows[0].targets is not None:
            arrays["rows"] = np.repeat(np.arange(len(windows)), [len(x.positions) for x in windows])
            for name in ("positions", "targets"):
                arrays[name] = np.concatenate([getattr(x, name) for x in windows], dtype=np.int64)
        return arrays

    def longest(self, source: Tensor) -> Tensor:
        """Return the most tokens of each sentence's output."""
        return (2 * (source != PAD).sum(1) + 10).clamp(max=self.tokens.max_length)

    def search(self, module: Any, source: Tensor, tags: Tensor) -> list[Hypothesis]:
        """Return a hypothesis for each sentence or, with --exact-search, one for each of `SEARCHES`."""
        step, longest = module.stepper(source, tags), self.longest(source)
        if not self.exact_search:
            return beam_search(step, longest, self.beams, self.length_penalty)
        greedy, beam = (beam_search(step, longest, beams, 0) for beams in (1, max(self.beams, 4)))
        hypotheses = []
        for at, others in enumerate(zip(beam, greedy, strict=True)):
            bound = max(others, key=lambda x: (x.finished, x.log_probability))
            hypotheses += [
                exact_search(step, tags.new_tensor([at]), int(longest[at]), bound, self.exact_search),
                *others,
            ]
        return hypotheses

    def run(self, network: Any, batch: Any) -> Tensor:
        """Return a row for each hypothesis: its log probability, whether it is finished, and its tokens."""
        hypotheses = self.search(network.module, batch["source"], batch["written"][:, 0])
        table = torch.full((len(hypotheses), 2 + self.tokens.max_length), float(PAD))
        for row, (ids, score, finished) in zip(table, hypotheses, strict=True):
            row[: 2 + len(ids)] = torch.tensor([score, finished, *ids])
        return table

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        first, *others = rows = [self._candidate(row) for row in outputs[0]]
        if not others:
            return {"text": example.text, **first}
        searches = {
            name: x | {"log_probability": float(row[0])}
            for name, x, row in zip(SEARCHES, rows, outputs[0], strict=True)
        }
        return {"text": example.text, **first, "finished": True, "capped": not first["finished"], "searches": searches}

    def _candidate(self, row: np.ndarray) -> dict[str, Any]:
        ids = [int(id) for id in row[2:] if id != PAD]
        return {
            "output": self.tokens.text_of(ids),
            "score": math.exp(row[0] / (len(ids) + 1)),
            "finished": bool(row[1]),
        }


def _language(example: Example) -> str:
    return str(example.source.get("language") or "").strip() if isinstance(example.source, dict) else ""


def _languages(train: Split) -> list[str]:
    return sorted(set(map(_language, train)))
