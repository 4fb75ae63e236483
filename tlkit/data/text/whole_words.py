"""Running text as token ids, with the tokens at which words and sentences begin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex

from tlkit.data.text.sentences import sentence_starts
from tlkit.data.text.tokens import Tokens

# SentencePiece parts words at spaces alone, and would make one word of a Chinese sentence.
ALONE = r"\p{P}\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"[{ALONE}]\p{{M}}*|[^\s{ALONE}]+")


@dataclass(frozen=True, slots=True)
class Passage:
    ids: np.ndarray
    words: np.ndarray  # the positions of first pieces, from 0
    sentences: np.ndarray  # those of `words` that begin a sentence

    def __getitem__(self, part: slice) -> "Passage":
        """Return a part of the passage, which begins with a word and a sentence wherever it was cut."""
        start, end, _ = part.indices(len(self.ids))
        marks = (np.append(0, x[(start < x) & (x < end)] - start) for x in (self.words, self.sentences))
        return Passage(self.ids[part], *marks)

    def blocks(self, capacity: int, *, by_sentence: bool) -> list["Passage"]:
        """Return parts of about equal length that hold every token. Only a word longer than `capacity` is cut."""
        blocks, start = [], 0
        while (left := len(self.ids) - start) > capacity:
            aim = start + left / -(-left // capacity)
            end = start + capacity
            for marks in (self.words, self.sentences)[: 1 + by_sentence]:
                if len(fitting := marks[(start < marks) & (marks <= start + capacity)]):
                    end = int(fitting[np.abs(fitting - aim).argmin()])
            blocks.append(self[start:end])
            start = end
        return [*blocks, self[start:]] if left else blocks


def passages(tokens: Tokens, texts: Sequence[str]) -> list[Passage]:
    """Return the same ids as `tokens.texts`. A token that spans two words makes them one."""
    texts, passages = [text.strip() for text in texts], []
    for text, encoding in zip(texts, tokens.encodings(texts), strict=True):
        places = [match.span() for match in WORD.finditer(text)]
        starts, ends = np.array(places, np.int64).reshape(-1, 2).T
        token_starts, token_ends = np.array(encoding.offsets, np.int64).reshape(-1, 2).T
        # A token that is only a space goes with the word after it.
        first = np.searchsorted(ends, token_starts, "right")
        last = np.maximum(np.searchsorted(starts, token_ends) - 1, first)
        words = np.flatnonzero(first > np.append(-1, last[:-1]))
        sentences = words[np.isin(first[words], sentence_starts(text, places))]
        passages.append(Passage(np.array(encoding.ids, np.int32), words, sentences))
    return passages
