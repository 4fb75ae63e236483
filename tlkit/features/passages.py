"""A vector for each passage of a text. A text that fits the model's window is one passage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tlkit.data.examples import Example
from tlkit.data.text.windows import Window, overlapping_cuts
from tlkit.features.embed import Embed


class Passages(Embed):
    """Passages overlap, and each is read by itself. A blank text has none."""

    def _divided(self, texts: Sequence[str]) -> list[list[tuple[Window, int, int]]]:
        """Return the window of each passage of each text, with the place of its characters."""
        room, divided = self.tokens.capacity() - self.prompt_length, []
        for text, ids in zip(texts, self.tokens.texts([self.prompt + text for text in texts]), strict=True):
            prompt, own = np.split(ids, [self.prompt_length])
            if len(own) <= room:
                divided.append([(self.whole_window(prompt, own), 0, len(text))] * bool(text.strip()))
                continue
            places = (self.tokens.places(Example(self.prompt + text))[len(prompt) :] - len(self.prompt)).clip(0)
            words = np.flatnonzero(np.r_[True, places[1:, 0] > places[:-1, 1]])
            cuts = [(cut.start, cut.end) for cut in overlapping_cuts(len(own), room, words)]
            # The last passage is as full as the others, or a few closing words would count as a whole text does.
            cuts[-1] = int(min([*words[words >= len(own) - room][:1], cuts[-1][0]])), len(own)
            divided.append(
                [(self.whole_window(prompt, own[x:y]), int(places[x, 0]), int(places[y - 1, 1])) for x, y in cuts]
            )
        return divided

    def places(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        return [[(start, end) for _, start, end in own] for own in self._divided(texts)]

    def encode(self, examples: Sequence[Example], *, training: bool) -> list[list[Window]]:
        return [
            [replace(window, slots=np.array([at])) for at, (window, *_) in enumerate(own)]
            for own in self._divided([example.text for example in examples])
        ]

    def sizes(self, sentences: Sequence[Example]) -> list[int]:
        return list(map(len, self._divided([sentence.text for sentence in sentences])))

    def meaning(self, sentence: Example) -> dict[str, Any]:
        text, (places,) = sentence.text, self.places([sentence.text])
        return {"text": text, "passages": [text[start:end] for start, end in places], "offsets": places}
