"""The model that a static student starts from. Each token has the vector that an encoder gives it as a whole text."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.engine.inference import infer
from tlkit.engine.runtime import Runtime
from tlkit.engine.task import BaseTask
from tlkit.features.pooling import pool_groups
from tlkit.models.batch import Batch
from tlkit.models.files.sentence_modules import SentenceModules
from tlkit.models.heads.table import WRAPPED
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.static import static_config
from tlkit.reports.record import Record

SPREAD = 0.5  # of the table's numbers at the start. Below 1, the model's norm hardly changes a token's length.


class _EachToken(BaseTask):
    """An example's text is a token's number."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        framed = (self._tokens.frame(np.array([int(example.text)], np.int32)) for example in examples)
        return [[Window(ids, np.arange(len(ids)), groups=np.array([len(ids)]))] for ids in framed]

    def reduce(self, outputs: torch.Tensor, batch: Batch) -> torch.Tensor:
        return pool_groups(outputs[:, 0].float(), batch["groups"], "mean")

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> np.ndarray:
        return outputs[0][0]


class StaticStart(PretrainedModel):
    """It has the name, the tokenizer and the width of the encoder that it is made from."""

    def __init__(self, encoder: PretrainedModel, settings: Any) -> None:
        encoder.check_suits("multiple_choice")  # That head suits encoders alone.
        vars(self).update(vars(encoder), adapter=None, record=Record())
        self._encoder, self._runtime = encoder, Runtime.of(settings, encoder)
        self.config = static_config(self.tokenizer, len(self.tokenizer), encoder.width)
        self.sentence_modules = SentenceModules(self.name, self.revision, [])

    @cached_property
    def _table(self) -> torch.Tensor:
        encoder, count = self._encoder, self.config.vocab_size
        with self._runtime.own_randomness(0):
            network = self._runtime.network(encoder.load("none"), "none")
        network.for_inference(self._runtime.dtype)
        task, numbers = _EachToken(encoder.tokens(None)), (Example(str(number)) for number in range(count))
        results = infer(network, task, numbers, self._runtime, total=count, title="Reading the vocabulary")
        table = torch.from_numpy(np.stack([result.prediction for result in results]))
        table -= table.mean(0)
        table *= SPREAD / table.std()
        table[self.tokenizer.all_special_ids] = 0.0
        return table

    def _load(self, head: str, changes: dict[str, Any]) -> tuple[Any, set[str], set[str]]:
        config = copy.deepcopy(self.config)
        config.update(changes)
        model: Any = getattr(transformers, WRAPPED[head].auto_class).from_config(config)
        model.get_input_embeddings().weight.data.copy_(self._table)
        return model.eval(), set(), set()


def starting_model(pretrained: PretrainedModel, settings: Any) -> PretrainedModel:
    is_due = getattr(settings, "static", False) and not pretrained.is_static
    return StaticStart(pretrained, settings) if is_due else pretrained
