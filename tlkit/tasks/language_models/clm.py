"""Causal language modelling."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.reports.record import Record
from tlkit.tasks.language_models.base import LanguageModel
from tlkit.tasks.parts.predicting import Predicting
from tlkit.tasks.parts.report import Report

if TYPE_CHECKING:
    from tlkit.models.pretrained import PretrainedModel


class ClmPredicting(Predicting):
    def through(self) -> BaseTask:
        raise TlkitError(
            "This is a causal language model, with no labels to predict. Give --prompt and --labels, train it with "
            "`tlkit finetune`, or get vectors with `tlkit extract`."
        )


class ClmReport(Report):
    pipeline = "text-generation"

    def usage(self, record: Record) -> str:
        return 'tlkit.load("FOLDER", prompt="{text} It was", labels=["good", "bad"]).predict(["A text."])'


class Clm(LanguageModel):
    name = "clm"
    head = "causal_lm"
    counted = "predicted_tokens"
    predicting = ClmPredicting()
    report = ClmReport()

    @classmethod
    def check_suits(cls, pretrained: PretrainedModel, settings: Mapping[str, Any]) -> None:
        super().check_suits(pretrained, settings)
        if settings["whole_word"] or settings["add_words"] or settings["sampled_softmax"]:
            raise TlkitError("--whole-word, --add-words and --sampled-softmax are for masked language models.")

    def load_model(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        """Cut each document into blocks of about equal length. Each of its tokens, and its end, is predicted once."""
        end = self.tokens.tokenizer.eos_token_id
        start = end if self.tokens.tokenizer.bos_token_id is None else self.tokens.tokenizer.bos_token_id
        encoded = []
        for ids in self.tokens.texts([example.text for example in examples]):
            whole = np.concatenate([[start], ids, [end]], dtype=np.int32)
            blocks = np.array_split(np.arange(len(ids) + 1), math.ceil((len(ids) + 1) / self.tokens.max_length))
            encoded.append([Window(whole[at], np.arange(len(at)), whole[at + 1]) for at in blocks if len(ids)])
        return encoded
