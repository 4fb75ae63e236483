"""Classification with no training: each label's words are scored by their likelihood after a prompt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.special import softmax

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError, listing
from tlkit.models.batch import Batch
from tlkit.models.language import with_target
from tlkit.models.pretrained import Head
from tlkit.tasks.classify import Classify

SLOT = re.compile(r"\{(text|pair)\}")


def label_words(entries: list[str]) -> dict[str, str]:
    """From WORDS or LABEL=WORDS."""
    pairs = [(label.strip(), (words or label).strip()) for label, _, words in (x.partition("=") for x in entries)]
    for side in zip(*pairs, strict=True):
        if not all(side) or len({text.casefold() for text in side}) < len(side):
            raise TlkitError(f"--labels has {listing(side)}, of which two are the same or one is blank.")
    return dict(pairs)


class Prompted(Classify):
    options = ("prompt", "top_k")
    prompt = ""
    words: Sequence[str] = ()  # of each label
    shots: Sequence[Example] = ()

    def state(self) -> dict[str, Any]:
        return {"words": list(self.words), "shots": [[shot.text, shot.pair, shot.label] for shot in self.shots]}

    def describe(self) -> str:
        return f"prompted with {len(self.shots)} examples, {super().describe()}"

    def wants_pairs(self, trained: bool | None) -> bool | None:
        return "{pair}" in self.prompt

    def draw_shots(self, examples: Iterable[Example], count: int, seed: int) -> None:
        """The classes in turn, then shuffled. Which are drawn does not depend on the order of the rows."""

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
        solved = (f"{self._asked(x.text, x.pair)} {self.words[self.index[x.label]]}" for x in shots)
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
        probabilities = softmax([float(output.sum()) for output in outputs])
        return super().decode(example, windows, [probabilities[None]])


class PromptedSeq2Seq(Prompted):
    head: ClassVar[Head] = "seq2seq"

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        targets, encoded = list(map(self.tokens.frame, self.tokens.texts(self.words))), []
        for ids, cut in (self._fitted(example, self.tokens.max_length) for example in examples):
            encoded.append([with_target(ids, target, cut) for target in targets])
        return encoded


class PromptedDecoder(Prompted):
    """A model with a chat template is asked in that, with the examples as earlier turns."""

    head: ClassVar[Head] = "clm"

    def _ids(self, shots: Sequence[Example], asked: str) -> np.ndarray:
        if not self.tokens.tokenizer.chat_template:
            return super()._ids(shots, asked)
        texts = [x for shot in shots for x in (self._asked(shot.text, shot.pair), self.words[self.index[shot.label]])]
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
