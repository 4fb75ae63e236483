"""A plain label for each word, such as its part of speech."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from tlkit.data.examples import Example, Split
from tlkit.data.labels import sorted_labels
from tlkit.data.text.tokens import Tokens
from tlkit.metrics.scoring import built_in
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.word_task import WordTask


class Tag(WordTask):
    name = "tag"
    shape = "word_labels"
    best_by = "accuracy"

    @classmethod
    def for_training(cls, tokens: Tokens, train: Split, pretrained: PretrainedModel) -> Self:
        found = cls.label_places(train)
        return cls(tokens, cls.in_checkpoint_order(train.class_names or sorted_labels(found), pretrained))

    @classmethod
    def label_names(cls, example: Example) -> Iterable[str]:
        return example.label

    strata = label_names

    @classmethod
    def rename(cls, label: list[str], names: Mapping[str, str]) -> list[str]:
        return [names.get(name, name) for name in label]

    def align_labels(self, gold: Split) -> Split:
        return self.align_known_labels(gold, self.labels, "labels", "LABEL_0=NOUN")

    def prediction(self, sentence: Example, probabilities: np.ndarray) -> dict[str, Any]:
        tags = [self.labels[at] for at in self.chosen(probabilities)]
        found = {"words": self.splitter.words(sentence), "tags": tags}
        if sentence.words is not None:
            return found
        return {"text": sentence.text, **found, "offsets": list(map(list, self.splitter.word_spans(sentence.text)))}

    def table_rows(self, prediction: dict[str, Any]) -> list[dict[str, Any]]:
        rows = [{"word": word, "tag": tag} for word, tag in zip(*self.tagged_words(prediction), strict=True)]
        for row, (start, end) in zip(rows, prediction.get("offsets", []), strict=False):
            row.update(start=start, end=end)
        return rows or [{"word": None, "tag": None}]

    def _names(self, gold: list[Any]) -> list[str]:
        return [*self.labels, *sorted({tag for tags in gold for tag in tags} - self.index.keys())]

    def metric_inputs(self, predictions: list[Any], gold: list[Any]) -> tuple[list[Any], list[Any]]:
        index = {name: at for at, name in enumerate(self._names(gold))}
        return [index[tag] for x in predictions for tag in x["tags"]], [index[tag] for tags in gold for tag in tags]

    def score(self, predictions: list[Any], gold: list[Any]) -> dict[str, Any]:
        found, expected = self.metric_inputs(predictions, gold)
        scores = built_in("Classification", found, expected, names=self._names(gold), positive=None)
        return {**scores, "words": len(expected)}
