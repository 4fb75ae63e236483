"""The right one of any number of choices."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.windows import Window
from tlkit.metrics.scoring import built_in
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.position_softmax import SoftmaxOverPositions, position_targets
from tlkit.tasks.sequence import SequenceTask, fit_pair


class Choice(SoftmaxOverPositions):
    """The model reads the text with each choice in turn. A `pair`, such as a question, goes before each choice."""

    name = "choice"
    head = "choice"
    shape = "choice"
    pipeline = "multiple-choice"
    best_by = "accuracy"
    cuts = True

    @classmethod
    def for_inference(cls, tokens: Tokens, labels: list[str], record: dict[str, Any]) -> Self:
        return cls(tokens)

    def wants_pairs(self, trained: bool | None) -> bool | None:
        return None

    def load_for_training(self, pretrained: PretrainedModel, **changes: Any) -> Any:
        return pretrained.load(self.head, may_be_new=True, **changes)

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        encoded = []
        for example, text in zip(examples, self.tokens.texts([x.text for x in examples]), strict=True):
            lead, framed, cut = (example.pair or "").strip(), [], False
            for choice in self.tokens.texts([f"{lead} {choice}" for choice in example.choices or []]):
                first, second = fit_pair(len(text), len(choice), self.tokens.capacity(2))
                # The end is kept, as the start is what all choices share.
                framed.append(self.tokens.frame_pair(text[:first], choice[len(choice) - second :]))
                cut = cut or first + second < len(text) + len(choice)
            ids, types = (np.concatenate(arrays) for arrays in zip(*framed, strict=True))
            sizes = np.array([len(part) for part, _ in framed])
            targets = position_targets(len(sizes), example.label) if training else None
            encoded.append([Window(ids, sizes.cumsum() - sizes, targets, types, truncated=cut, segments=sizes)])
        return encoded

    def decode(self, example: Example, windows: list[Window], outputs: list[np.ndarray]) -> dict[str, Any]:
        scores, choices = softmax(outputs[0][:, 0]), example.choices or []
        best = int(scores.argmax())
        found = {"label": best, "choice": choices[best], "score": float(scores[best]), "scores": scores.tolist()}
        return {**SequenceTask.echo(example), "choices": choices, **found}

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        return [{name: prediction[name] for name in ("label", "choice", "score")}]

    @classmethod
    def strata(cls, example: Example) -> Iterable[Hashable]:
        return [example.label]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        return [prediction["label"] for prediction in predictions], gold

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        found, gold = self.metric_inputs(predictions, gold)
        names = [str(position) for position in range(max(*found, *gold) + 1)]
        return {"accuracy": built_in("Classification", found, gold, names=names, positive=None)["accuracy"]}
