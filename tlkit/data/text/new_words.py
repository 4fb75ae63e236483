"""The words of a corpus that would gain most from tokens of their own."""

from collections import Counter
from collections.abc import Iterable

import regex

from tlkit.data.examples import Example
from tlkit.data.text.tokens import Tokens
from tlkit.data.text.whole_words import ALONE

WORD = regex.compile(rf"(?<!\w)(?V1)[\p{{L}}--[{ALONE}]][[\p{{L}}\p{{M}}\d]--[{ALONE}]]{{2,39}}(?!\w)")
LEAST_OCCURRENCES = 3
WORDS_COUNTED = 200_000  # past this many, the rarer half is forgotten, so that memory stays flat


def fragmented_words(corpus: Iterable[Example], tokens: Tokens, count: int) -> dict[str, list[int]]:
    """Return up to `count` words with their pieces, ranked by the tokens that they would save."""
    seen, normalizer = Counter[str](), tokens.tokenizer.backend_tokenizer.normalizer
    for example in corpus:
        seen.update(WORD.findall(normalizer.normalize_str(example.text) if normalizer else example.text))
        if len(seen) > WORDS_COUNTED:
            seen = Counter(dict(seen.most_common(WORDS_COUNTED // 2)))
    known = tokens.tokenizer.get_vocab()  # a word that is a piece already would keep that piece's id and meaning
    words = [word for word, times in seen.items() if times >= LEAST_OCCURRENCES and word not in known]
    pieces = {
        word: encoded.ids.tolist() for word, encoded in zip(words, tokens.words([[x] for x in words]), strict=True)
    }
    saved = {word: seen[word] * (len(ids) - 1) for word, ids in pieces.items() if len(ids) > 1}
    return {word: pieces[word] for word in sorted(saved, key=lambda word: (-saved[word], word))[:count]}
