"""Telling which language some texts, or a tokenizer's vocabulary, are in."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import regex

from tlkit.data.cache import remembered
from tlkit.data.examples import Example, Split
from tlkit.data.text.tokens import Tokens

ROWS_TO_DRAW_FROM, MOST_TEXTS, CHARACTERS_OF_A_TEXT = 20_000, 400, 400
BYTES_OF_A_PASSAGE = 80  # Shorter texts are joined, as a few words fit many languages.
NOT_FOREIGN = ("en", "zxx")  # The second is the code for text in no language.
LEAST_PROBABILITY, MOST_FOR_ENGLISH = 0.5, 0.01
ENGLISH_VOCABULARY = 0.9  # The share of its words. English models have 0.97 or more, and T5 has 0.6.
WORDS_OF_A_VOCABULARY = 2000


class Foreign(NamedTuple):
    share: float  # of the text that is surely not English
    language: str  # the ISO 639 code of its commonest language

    def __str__(self) -> str:
        return f"{self.share:.0%} of the text is not English (mostly the language {self.language})"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def text_sample(examples: Iterable[Example], rows: int = ROWS_TO_DRAW_FROM) -> list[str]:
    """Return the beginnings of texts from all over the first `rows`."""
    texts = [
        " ".join(text[:CHARACTERS_OF_A_TEXT] for text in (example.text, example.pair or "")).strip()
        for example in islice(examples, rows)
    ]
    return texts[:: -(-len(texts) // MOST_TEXTS) or 1]


@remembered
def split_sample(split: Split, rows: int = ROWS_TO_DRAW_FROM) -> list[str]:
    return text_sample(split, rows)


def _passages(texts: Iterable[str]) -> Iterator[str]:
    passage, is_first = "", True
    for text in texts:
        if len((passage := f"{passage} {text}").encode(errors="replace")) >= BYTES_OF_A_PASSAGE:
            yield passage
            passage, is_first = "", False
    if is_first and passage.strip():
        yield passage


def foreign_text(texts: Iterable[str]) -> Foreign:
    """Return how much of the texts is surely in another language than English."""
    passages, found = list(_passages(texts)), Counter[str]()
    for passage in passages:
        ranked = _identifier().rank(passage)
        (language, probability), english = ranked[0], dict(ranked)["en"]
        # Close languages, such as Danish and Norwegian, divide the probability between them.
        is_sure = probability > LEAST_PROBABILITY or sum(x for _, x in ranked[:3]) > 1 - MOST_FOR_ENGLISH
        has_other_script = 2 * len(regex.findall(r"\p{Latin}", passage)) < sum(map(str.isalpha, passage))
        if has_other_script or (language not in NOT_FOREIGN and is_sure and english < MOST_FOR_ENGLISH):
            found[language] += 1
    return Foreign(found.total() / max(1, len(passages)), max(found, key=found.__getitem__, default="en"))


def tokens_in_a_word(tokens: Tokens, texts: list[str]) -> list[float]:
    """Return for each passage how many tokens a word takes on average. An unknown token counts as several."""
    passages = [words for x in _passages(texts) if (words := regex.findall(r"[\p{L}\p{M}]+", x))]
    encoded, unknown = tokens.texts(list(map(" ".join, passages))), tokens.tokenizer.unk_token_id
    return [(len(ids) + 3 * int((ids == unknown).sum())) / len(x) for ids, x in zip(encoded, passages, strict=True)]


def has_english_vocabulary(tokenizer: Any) -> bool:
    size = (backend := tokenizer.backend_tokenizer).get_vocab_size()
    tokens = (backend.decode([number]).strip() for number in range(0, size, max(1, size // WORDS_OF_A_VOCABULARY)))
    passages = list(_passages(word for word in tokens if word.isalpha() and len(word.encode()) > 4))
    return sum(_identifier().classify(x)[0] == "en" for x in passages) > ENGLISH_VOCABULARY * len(passages)
