"""The terms by which texts match in their wording."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import regex

from tlkit.data.text.language import foreign_text
from tlkit.data.text.words import SCRIPTS

WORD = regex.compile(r"[\p{L}\p{M}\p{N}_]{2,}")
UNSPACED = regex.compile("[\u30fc" + "".join(rf"\p{{{script}}}" for script in SCRIPTS) + "]+")
IDEOGRAPH = regex.compile(r"\p{Han}")  # Each may be a word.
STOP_LISTS = {"en": "EN", "da": "DANISH", "de": "GERMAN", "es": "SPANISH", "fr": "FRENCH", "it": "ITALIAN"}
STOP_LISTS |= {"nl": "DUTCH", "no": "NORWEGIAN", "pt": "PORTUGUESE", "ru": "RUSSIAN", "sv": "SWEDISH", "tr": "TURKISH"}
PLAINLY_ENGLISH = 0.07  # as the share of the words that are "the", "of" or "and"


@dataclass(frozen=True)
class Terms:
    """Stems without stop words, where the language has those. A script with no spaces gives pairs of characters."""

    language: str

    @classmethod
    def of(cls, sample: list[str]) -> "Terms":
        words = " ".join(sample).casefold().split()
        if sum(word in ("the", "of", "and") for word in words) >= PLAINLY_ENGLISH * len(words):
            return cls("en")
        return cls(foreign.language if (foreign := foreign_text(sample)).share > 0.5 else "en")

    @cached_property
    def _stop_words(self) -> frozenset[str]:
        from bm25s import stopwords

        return frozenset(getattr(stopwords, f"STOPWORDS_{STOP_LISTS.get(self.language)}", ()))

    def words(self, text: str) -> list[str]:
        text, pairs, stop_words = normalize("NFKC", text).casefold(), [], self._stop_words
        if not text.isascii():
            pairs = [run[at : at + 2] for run in UNSPACED.findall(text) for at in range(len(run) - 1)]
            pairs += IDEOGRAPH.findall(text)
            text = UNSPACED.sub(" ", text)
        return [word for word in WORD.findall(text) if word not in stop_words] + pairs

    def __call__(self, texts: Iterable[str]) -> list[list[str]]:
        import Stemmer

        try:
            stems = Stemmer.Stemmer(self.language).stemWords
        except KeyError:
            stems = list
        return [stems(self.words(text)) for text in texts]
