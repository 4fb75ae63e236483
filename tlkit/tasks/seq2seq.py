"""A text for each text, from an encoder-decoder."""

from __future__ import annotations

import copy
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.console import say, warn
from tlkit.data.examples import Example, Split, chunks
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window, with_target
from tlkit.errors import TlkitError, listing
from tlkit.tasks.base.task import Task, TrainingData
from tlkit.tasks.base.text_outputs import TextOutputs, TextOutputsPredicting, TextOutputsReport, TextOutputsScoring
from tlkit.tasks.language_codes import LanguageCodes
from tlkit.tasks.parts.training import Training
from tlkit.tasks.seq2seq_options import DecodingOptions, Seq2SeqOptions

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch
    from tlkit.models.pretrained import PretrainedModel
    from tlkit.models.stored import StoredModel

STORED = ("prefix", "beams", "length_penalty", "max_new_tokens")
LANGUAGES = ("source_language", "target_language")
SAMPLING = ("temperature", "top_k", "top_p")
LEAST_LENGTHS = ("min_length", "min_new_tokens")  # in a generation config
USUAL_BEAMS = 4
DECODINGS: dict[str, dict[str, Any]] = {
    "greedy": {"beams": 1},
    "beam": {"beams": USUAL_BEAMS},
    "nucleus": {"top_p": 0.9},
}
ABSENT = -1


class Seq2SeqTraining(Training):
    task: Seq2Seq
    commands = ("finetune", "check", "search")

    def scored_before(self) -> bool:
        return self.task.score_before

    default_length = 2**14  # as much as the model reads


class Seq2SeqScoring(TextOutputsScoring):
    task: Seq2Seq

    def variants(self) -> dict[str, Task]:
        by_name: dict[str, Task] = {}
        for name, changes in DECODINGS.items() if self.task.compare_decodings else ():
            if changes == {"beams": self.task.beams or self.task._models_beams}:
                by_name[name] = self.task
            else:
                by_name[name] = copy.copy(self.task)
                by_name[name]._configure(changes)
        return by_name


class Seq2SeqPredicting(TextOutputsPredicting):
    task: Seq2Seq
    foreign_length = 2**14  # as much as the model reads

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        super().open(pretrained, settings)
        self.task._take_languages()

    def describe(self, data: Split) -> str:
        beams = self.task.beams
        own = "the model's own decoding" if beams is None else "greedy" if beams == 1 else f"{beams} beams"
        return f"{super().describe(data)}, {'sampling' if self.task.samples else own}"


class Seq2SeqReport(TextOutputsReport):
    card_facts = (*STORED, *LANGUAGES)


class Seq2Seq(TextOutputs):
    """A text for each text, such as its translation or its summary."""

    name = "seq2seq"
    head = "seq2seq_lm"
    Options = Seq2SeqOptions
    PredictOptions = DecodingOptions
    prefix = ""
    source_language: str | None = None
    target_language: str | None = None
    beams: int | None = None  # None is the model's own setting
    length_penalty: float | None = None
    max_new_tokens: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    n_best: int | None = None
    seed = 1
    label_smoothing = 0.0
    score_before = compare_decodings = False
    codes = LanguageCodes()
    training = Seq2SeqTraining()
    scoring = Seq2SeqScoring()
    predicting = Seq2SeqPredicting()
    report = Seq2SeqReport()

    def __init__(self, tokens: Tokens, labels: Sequence[str] = ()) -> None:
        super().__init__(tokens)
        self._new_ids: list[int] = []
        self._shortest = 1  # of the training targets
        self._models_beams: int | None = None  # known once it is loaded for training

    @classmethod
    def _option_names(cls) -> list[str]:
        """Unfinished predictions are known by these values in this order."""
        usual = [*STORED, *SAMPLING, "n_best", "seed", "label_smoothing", "compare_decodings"]
        return [
            name
            for name in dict.fromkeys([*usual, *super()._option_names()])
            if name not in ("score_before", *LANGUAGES)
        ]

    def initialize(self, data: TrainingData) -> None:
        self._configure({name: data.pretrained.record.entries().get(name) for name in ("prefix", *LANGUAGES)})
        super().initialize(data)
        self._take_languages()
        self.score_before = bool(data.settings.get("score_before"))
        is_frozen = bool(data.settings.get("lora_rank")) or data.settings.get("freeze_layers") is not None
        self._extend_vocabulary(data.train, frozen=is_frozen)
        lengths = [len(window.positions) for window in data.windows(self)]
        self.max_new_tokens = self.max_new_tokens or min(self.tokens.max_length, math.ceil(1.5 * max(lengths)))
        self._shortest = min(lengths)

    def _configure(self, settings: Mapping[str, Any]) -> None:
        super()._configure(settings)
        for name in LANGUAGES:
            setattr(self, name, settings.get(name) or getattr(self, name))
        if (self.max_new_tokens or 0) > self.tokens.max_length:
            if settings.get("max_new_tokens"):
                raise TlkitError(f"--max-new-tokens can't be more than --max-length, {self.tokens.max_length}.")
            self.max_new_tokens = self.tokens.max_length

    def _take_languages(self) -> None:
        self.codes = LanguageCodes.of(self.tokens.tokenizer, self.source_language, self.target_language)
        self.tokens = type(self.tokens)(self.tokens.tokenizer, self.tokens.max_length)  # Its frame has the new code.

    def _extend_vocabulary(self, train: Split, *, frozen: bool) -> None:
        from tlkit.models.vocabulary import add_characters, unknown_characters

        texts = ([text for example in chunk for text in (example.text, example.label)] for chunk in chunks(train))
        if not (unknown := unknown_characters(self.tokens, texts)):
            return
        self._new_ids = [] if frozen else add_characters(self.tokens.tokenizer, unknown)
        if self._new_ids:
            say(f"New tokens, for characters that the model lacks: {listing(unknown)}.")
        else:
            remedy = "Train without --lora-rank and --freeze-layers." if frozen else "Try another --model."
            warn(f"The model can neither read nor write {listing(unknown)}. {remedy}")

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STORED} | {
            x: getattr(self, x) for x in LANGUAGES if getattr(self, x)
        }

    def restore(self, record: dict[str, Any]) -> None:
        self._configure({name: record.get(name) for name in (*STORED, *LANGUAGES) if name != "max_new_tokens"})
        self.max_new_tokens = record.get("max_new_tokens")

    @property
    def samples(self) -> bool:
        return any(getattr(self, name) for name in SAMPLING)

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        from tlkit.models.vocabulary import add_to_model

        model = pretrained.load(self.head, **changes)
        self.codes.steer(model.generation_config)
        self._models_beams = model.generation_config.num_beams or 1
        for name in LEAST_LENGTHS:  # They suited the targets that it had before.
            if (getattr(model.generation_config, name) or 0) >= self._shortest:
                setattr(model.generation_config, name, None)
        if self._new_ids:  # each starts from a rare token of its own, as equal rows are slow to part
            special = set(self.tokens.tokenizer.all_special_ids)
            rare = [id for id in range(min(self._new_ids) - 1, -1, -1) if id not in special]
            add_to_model(model, {id: [rare[at % len(rare)]] for at, id in enumerate(self._new_ids)})
        return model

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        capacity, lead = self.tokens.capacity(), self.prefix.strip()
        sources = self.tokens.texts([f"{self.codes.lead}{lead} {example.text.strip()}" for example in examples])
        targets = self.tokens.targets([example.label if training else "" for example in examples])
        encoded = []
        for source, target in zip(sources, targets, strict=True):
            cut, ids = max(len(source), len(target)) > capacity, self.tokens.frame(source[:capacity])
            if not training:
                encoded.append([Window(ids, np.zeros(self.n_best or 1, np.int32), truncated=cut)])
                continue
            # A target that is cut gets no end, which would teach the model to stop in mid-sentence.
            whole = self.codes.as_target(self.tokens.frame(target))
            encoded.append([with_target(ids, whole[: self.tokens.max_length], cut)])
        return encoded

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        import torch

        smoothing = self.label_smoothing
        return torch.nn.functional.cross_entropy(outputs.float(), targets, reduction="none", label_smoothing=smoothing)

    @property
    def _longest(self) -> int:
        return self.max_new_tokens or self.tokens.max_length

    def run(self, network: Any, batch: Batch) -> torch.Tensor:
        """Return a row for each output: its mean log probability, then its tokens. fp32 holds any id exactly."""
        import torch

        from tlkit.models.language import sources_of
        from tlkit.models.sampling import sampler

        self.codes.steer(network.model.generation_config)
        count, rows = self.n_best or 1, batch["sources"]
        options: dict[str, Any] = {"max_new_tokens": self._longest, "max_length": None}
        generation = network.model.generation_config
        options |= {name: 0 for name in LEAST_LENGTHS if (getattr(generation, name) or 0) >= self._longest}
        if self.samples:
            sources = sources_of(batch, count)
            keys = [(self.seed, zlib.crc32(ids.tobytes()), at % count) for at, ids in enumerate(sources)]
            options |= {"num_beams": 1, "logits_processor": sampler(keys, self.temperature, self.top_k, self.top_p)}
            batch = replace(batch, tensors=batch.tensors | {"sources": rows.repeat_interleave(count)})
        else:
            beams = self.beams or network.model.generation_config.num_beams or 1
            options |= {"num_beams": beams if beams >= count else max(count, USUAL_BEAMS)}
            options |= {"num_return_sequences": count}
            if self.length_penalty is not None and options["num_beams"] > 1:
                options["length_penalty"] = self.length_penalty
        outputs = network.generate(batch, **options)
        table = torch.full((len(outputs), 1 + self._longest), ABSENT, dtype=torch.float32)
        for row, (ids, score) in zip(table, outputs, strict=True):
            row[0], row[1 : 1 + len(ids)] = score, torch.from_numpy(ids)
        return table

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return outputs

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        candidates = []
        for row in outputs[0]:
            ids = row[1:][row[1:] != ABSENT].astype(int).tolist()
            text = self.tokens.text_of(ids)
            candidates.append({"output": text, "score": math.exp(row[0]), "finished": len(ids) < self._longest})
        return {"text": example.text, **candidates[0], **({"top": candidates} if self.n_best else {})}
