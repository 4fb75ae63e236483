"""Classification with no training: each label's words are scored by their likelihood after a prompt."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from tlkit.config.fields import Data
from tlkit.config.settings import ReadSettings
from tlkit.data.checks.counts import count_examples
from tlkit.data.class_names import read_class_names
from tlkit.data.examples import Example, Split
from tlkit.data.reader import Reader
from tlkit.data.text.windows import Window, with_target
from tlkit.errors import TlkitError
from tlkit.tasks.base.top_k import TopKOptions
from tlkit.tasks.classify.task import Classify, ClassifyPredicting
from tlkit.tasks.zero_shot import LabelOptions

if TYPE_CHECKING:
    import torch

    from tlkit.models.batch import Batch
    from tlkit.models.stored import StoredModel

SLOT = re.compile(r"\{(text|pair)\}")


class PromptOptions(LabelOptions, TopKOptions):
    section = "Prompts"
    prompt: str | None = Field(
        None, description="Classify by asking a language model this. It holds {text}, and {pair} for pairs."
    )
    shots: int = Field(0, ge=0, le=1000, description="With --prompt: put this many solved examples before each text.")
    shots_from: Data = Field(None, description="The labelled file, folder or Hub id that --shots are drawn from.")

    @model_validator(mode="after")
    def _prompt_is_whole(self) -> Self:
        if self.prompt is None:
            if self.shots or self.shots_from is not None:
                raise ValueError("--shots and --shots-from go with --prompt.")
        elif "{text}" not in self.prompt:
            raise ValueError("--prompt needs {text} in it, where each text is to stand.")
        elif not self.labels:
            raise ValueError("--prompt needs two or more --labels, such as 0=negative 1=positive.")
        elif self.shots and self.shots_from is None:
            raise ValueError("--shots needs --shots-from, a file of labelled examples.")
        return self


class PromptedPredicting(ClassifyPredicting):
    task: Prompted

    def open(self, pretrained: StoredModel, settings: Any) -> None:
        task = self.task
        classes = read_class_names(settings.labels, getattr(settings, "encoding", "utf-8"))
        words = {name: description or name for name, description in classes.items()}
        task.label_space.take(list(words), settings.label_map or {}, spelled_as=[])
        task.words = list(words.values())
        self.take_options(dict(settings))
        if settings.shots:
            reader = (
                Reader.of(self.task.label_kind, settings)
                if isinstance(settings, ReadSettings)
                else Reader(self.task.label_kind)
            )
            solved = reader.read(settings.shots_from, labels=True, name="shots_from", split="train")
            task.predicting.check_pairs(count_examples(solved, labels=True).pairs, None)
            solved = task.label_space.align(
                solved.relabelled(lambda example: task.label_space.rename(example.label, task._gold_names))
            )
            task.draw_shots(solved, settings.shots, settings.seed)

    def describe(self, data: Split) -> str:
        return f"prompted with {len(self.task.shots)} examples, {super().describe(data)}"

    def check_pairs(self, has_pairs: bool, trained_on_pairs: bool | None) -> None:
        if has_pairs != ("{pair}" in self.task.prompt):
            raise TlkitError("--prompt needs {pair} in it if the input has pairs of texts, and only then.")


class Prompted(Classify):
    PredictOptions = PromptOptions
    prompt = ""
    words: Sequence[str] = ()  # of each label
    shots: Sequence[Example] = ()
    predicting = PromptedPredicting()

    @classmethod
    def _option_names(cls) -> list[str]:
        return ["prompt", "top_k"]

    def state(self) -> dict[str, Any]:
        return {"words": list(self.words), "shots": [[shot.text, shot.pair, shot.label] for shot in self.shots]}

    def draw_shots(self, examples: Iterable[Example], count: int, seed: int) -> None:
        """Draw from the classes in turn, and then shuffle. Which are drawn does not depend on the order of the rows."""

        def rank(example: Example, use: str = "draw") -> bytes:
            return blake2b(ascii((use, seed, example.text, example.pair)).encode(), digest_size=8).digest()

        kept: dict[str, dict[bytes, Example]] = defaultdict(dict)
        for example in examples:
            own = kept[example.label]
            own[rank(example)] = example
            if len(own) > count:
                del own[max(own)]
        ranked = sorted((sorted(own.items(), key=lambda x: x[0]) for own in kept.values()), key=lambda x: x[0][0])
        drawn = [entry[1] for turn in zip_longest(*ranked) for entry in turn if entry][:count]
        if len(drawn) < count:
            raise TlkitError(f"--shots {count}: --shots-from has only {len(drawn):,} distinct examples.")
        self.shots = sorted(drawn, key=lambda example: rank(example, "order"))

    def _asked(self, text: str, pair: str | None) -> str:
        given = {"text": text.strip(), "pair": (pair or "").strip()}
        return SLOT.sub(lambda slot: given[slot[1]], self.prompt.replace("\\n", "\n")).strip()

    def _text(self, shots: Sequence[Example], asked: str) -> str:
        solved = (f"{self._asked(x.text, x.pair)} {self.words[self._index[x.label]]}" for x in shots)
        return "\n\n".join([*solved, asked])

    def _fitted(self, example: Example, room: int) -> tuple[np.ndarray, bool]:
        """A prompt that is too long loses its first examples, then the end of its text, and never its own words."""
        shots = [shot for shot in self.shots if (shot.text, shot.pair) != (example.text, example.pair)]
        text, pair, cut = example.text, example.pair or "", False
        while len(ids := self._ids(shots, self._asked(text, pair))) > room:
            if shots:
                del shots[0]
            elif text or pair:
                keep = int(max(len(text), len(pair)) * min(0.95, max(0.5, room / len(ids))))
                text, pair = text[:keep], pair[:keep]
            else:
                raise TlkitError(f"--prompt and --labels alone are longer than --max-length {self.tokens.max_length}.")
            cut = True
        return ids, cut

    def _ids(self, shots: Sequence[Example], asked: str) -> np.ndarray:
        return self.tokens.frame(self.tokens.texts([self._text(shots, asked)])[0])

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return -self.loss(outputs, batch["targets"])

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        from scipy.special import softmax

        probabilities = softmax([float(output.sum()) for output in outputs])
        return super().decode(example, windows, [probabilities[None]])


class PromptedSeq2Seq(Prompted):
    head = "seq2seq_lm"

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        targets, encoded = list(map(self.tokens.frame, self.tokens.texts(self.words))), []
        for ids, cut in (self._fitted(example, self.tokens.max_length) for example in examples):
            encoded.append([with_target(ids, target, cut) for target in targets])
        return encoded


class PromptedDecoder(Prompted):
    """A model with a chat template is asked in that, with the examples as earlier turns."""

    head = "causal_lm"

    def _ids(self, shots: Sequence[Example], asked: str) -> np.ndarray:
        if not self.tokens.tokenizer.chat_template:
            return super()._ids(shots, asked)
        texts = [x for shot in shots for x in (self._asked(shot.text, shot.pair), self.words[self._index[shot.label]])]
        turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate([*texts, asked])]
        chat = self.tokens.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        return np.array(self.tokens.encodings([chat])[0].ids, dtype=np.int32)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        space = "" if self.tokens.tokenizer.chat_template else " "
        targets = [np.array(x.ids, np.int32) for x in self.tokens.encodings([space + words for words in self.words])]
        room, encoded = self.tokens.max_length + 1 - max(map(len, targets)), []
        for ids, cut in (self._fitted(example, room) for example in examples):
            whole = ((np.concatenate([ids, x[:-1]]), len(ids) - 1 + np.arange(len(x)), x) for x in targets)
            encoded.append([Window(*fields, truncated=cut) for fields in whole])
        return encoded
