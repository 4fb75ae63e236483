"""Texts and words as token ids, and the special tokens that frame them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np

from tlkit.data.examples import Example, joined_places
from tlkit.data.text.words import script_of
from tlkit.errors import TlkitError

SPACES = "\u2581\u0120"  # as SentencePiece and byte-level tokenizers spell one


@dataclass(frozen=True, slots=True)
class Pieces:
    ids: np.ndarray
    bounds: np.ndarray  # word i is ids[bounds[i]:bounds[i + 1]], which is never empty

    def of_words(self, first: int, after: int) -> "Pieces":
        return Pieces(
            self.ids[self.bounds[first] : self.bounds[after]], self.bounds[first : after + 1] - self.bounds[first]
        )


def touched(places: np.ndarray, start: int, end: int) -> np.ndarray:
    """Return the tokens, of those that `Tokens.places` gives, that hold any of the characters start:end."""
    return np.flatnonzero((places[:, 0] < end) & (places[:, 1] > start) & (places[:, 0] < places[:, 1]))


def serialised(tokenizer: Any) -> bytes:
    """Return all that decides a tokenizer's ids. Marian's is the one that is not from `tokenizers`."""
    if hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer.backend_tokenizer.to_str().encode()
    models = (x.serialized_model_proto() for x in (tokenizer.spm_source, tokenizer.spm_target))
    return b"".join([*models, ascii(tokenizer.get_vocab()).encode()])


class Tokens:
    """A tokenizer with a window length. It never truncates or pads: tasks decide what fits."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        self._backend = tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._templates = [self._template("a"), self._template("a", "b")]
        self.offset = len(self._templates[0][0][0])  # of the first real token in a framed text
        self._cls_is_last = not self.offset and tokenizer.cls_token_id in self._templates[0][2][0].tolist()
        # Byte-level tokenizers spell a word differently after a space, so split words need theirs back.
        split, joined = self._encode([["a", "a"]], is_pretokenized=True)[0], self._encode(["a a"])[0]
        self.marks_spaces = split.ids != joined.ids
        self.unknown = tokenizer.unk_token_id or 0
        self._spaces = [id for id in map(self._backend.token_to_id, SPACES) if id is not None]

    @property
    def digest(self) -> str:
        return sha256(serialised(self.tokenizer)).hexdigest()

    def __repr__(self) -> str:
        """Tell apart, for the cache, any two that could give different ids."""
        return f"Tokens({self.digest}, {sorted(self.tokenizer.special_tokens_map.items())}, {self.max_length})"

    def _encode(self, inputs: Sequence[Any], **options: bool) -> list[Any]:
        return self._backend.encode_batch(inputs, add_special_tokens=False, **options)

    def _template(self, *texts: str) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the ids and types of each part of a framed input: special tokens, a text, more special tokens, and so
        on.
        """
        sample = self._backend.encode(*texts)
        empty = np.zeros(0, dtype=np.int32)
        parts = [(empty, empty)] * (2 * len(texts) + 1)
        at = 0
        rows = zip(sample.special_tokens_mask, sample.sequence_ids, sample.ids, sample.type_ids, strict=True)
        for (special, sequence), run in groupby(rows, key=lambda row: row[:2]):
            at = at + at % 2 if special else 2 * sequence + 1
            ids, types = np.array([row[2:] for row in run], dtype=np.int32).T
            parts[at] = (ids, types)
        return parts

    def cls_position(self, window: np.ndarray) -> int:
        """Return the place of the token that stands for a whole window: the first or, for XLNet, the last."""
        return len(window) - 1 if self._cls_is_last else 0

    def capacity(self, texts: int = 1) -> int:
        """Count the real tokens that fit a window beside the special ones."""
        special = sum(len(ids) for ids, _ in self._templates[texts - 1][::2])
        if self.max_length < special + texts:
            raise TlkitError(f"--max-length {self.max_length} leaves no room beside {special} special tokens.")
        return self.max_length - special

    def texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Tokenize texts, without the spaces around each, which a byte-level tokenizer would make into tokens."""
        encodings = self._backend.encode_batch_fast([text.strip() for text in texts], add_special_tokens=False)
        return [np.array(encoding.ids, dtype=np.int32) for encoding in encodings]

    def targets(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Tokenize the texts that a model is to write."""
        return self.texts(texts)

    def text_of(self, ids: Sequence[int]) -> str:
        """Return what a model has written, without its special tokens."""
        return self._backend.decode(ids, skip_special_tokens=True).strip()

    def normalised(self, text: str) -> str:
        return self._backend.normalizer.normalize_str(text) if self._backend.normalizer else text

    def encodings(self, texts: Sequence[str]) -> list[Any]:
        """Tokenize texts, keeping each token's characters as `offsets`."""
        return self._encode(texts)

    def words(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """Tokenize lists of words. A word that the tokenizer would drop, such as U+200B, becomes the unknown token."""
        inputs = [[" " + word for word in words] for words in sentences] if self.marks_spaces else sentences
        pieces = []
        for words, encoding in zip(sentences, self._encode(inputs, is_pretokenized=True), strict=True):
            ids = np.array(encoding.ids, dtype=np.int32)
            counts = np.bincount(np.array(encoding.word_ids, dtype=np.int64), minlength=len(words))
            if not counts.all():
                ids = np.insert(ids, np.cumsum(counts)[counts == 0], self.unknown)
            bounds = np.zeros(len(words) + 1, dtype=np.int64)
            np.cumsum(np.maximum(counts, 1), out=bounds[1:])
            pieces.append(Pieces(ids, bounds))
        return pieces

    def continued(self, pieces: Pieces, words: Sequence[int]) -> Pieces:
        """Spell these words as the tokenizer spells the inside of a word, wherever it has a token for that."""
        if not len(words):
            return pieces
        ids, firsts = pieces.ids.copy(), pieces.bounds[words]
        is_space = (np.diff(pieces.bounds)[words] > 1) & np.isin(ids[firsts], self._spaces)
        ids[firsts] = [self._inner(id) for id in ids[firsts].tolist()]
        dropped = firsts[is_space]
        return Pieces(np.delete(ids, dropped), pieces.bounds - np.searchsorted(dropped, pieces.bounds))

    def _inner(self, id: int) -> int:
        token, prefix = self._backend.id_to_token(id), getattr(self._backend.model, "continuing_subword_prefix", None)
        is_han = script_of(token[:1]) == "Han"  # BERT puts spaces around each of those.
        inner = self._backend.token_to_id(prefix + token if prefix and not is_han else token.lstrip(SPACES))
        return id if inner is None else inner

    @cached_property
    def _untrimmed(self) -> Any:
        """The tokenizer without the step that takes spaces out of offsets, which for some takes a letter instead."""
        step = self._backend.post_processor
        if not step or b'"trim_offsets":true' not in step.__getstate__():
            return self._backend
        backend = copy.deepcopy(self._backend)
        backend.post_processor = None
        return backend

    def places(self, example: Example) -> np.ndarray:
        """Return, as (tokens, 2), the characters of the text that each id of `texts` or `words` stands for."""
        text, ranges, ids = example.text, [], []
        if example.words is None:
            lead = len(text) - len(text.lstrip())
            encoding = self._untrimmed.encode(text.strip(), add_special_tokens=False)
            ranges, ids = [(start + lead, end + lead) for start, end in encoding.offsets], encoding.ids
        else:
            spaced = int(self.marks_spaces)
            words = [[" " * spaced + word] for word in example.words]
            encodings = self._untrimmed.encode_batch(words, is_pretokenized=True, add_special_tokens=False)
            for (first, after), encoding in zip(joined_places(example.words), encodings, strict=True):
                pieces = [(max(start - spaced, 0), max(end - spaced, 0)) for start, end in encoding.offsets]
                ranges += [(first + start, first + end) for start, end in pieces] or [(first, after)]
                ids += encoding.ids or [self.unknown]
        # Some tokenizers count the space before a word into its first token, or give a lone space the next letter.
        places = [
            (start, start)
            if id in self._spaces and not text[start:end].isspace()
            else (end - len(text[start:end].lstrip()), end)
            for id, (start, end) in zip(ids, ranges, strict=True)
        ]
        return np.array(places, np.int64).reshape(-1, 2)

    def frame(self, ids: np.ndarray) -> np.ndarray:
        before, _, after = self._templates[0]
        return self._never_empty(np.concatenate([before[0], ids, after[0]]))

    def frame_each(self, texts: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Do as `frame` does for many texts at once."""
        (before, _), _, (after, _) = self._templates[0]
        if not (special := len(before) + len(after)) or not texts:
            return list(map(self.frame, texts))
        joined = np.concatenate([part for ids in texts for part in (before, ids, after)])
        return [joined[start:end] for start, end in pairwise([0, *accumulate(len(x) + special for x in texts)])]

    def _never_empty(self, ids: np.ndarray) -> np.ndarray:
        """GPT-2 frames a text with no special tokens, and a model can't read nothing."""
        return ids if len(ids) else np.array([self.tokenizer.eos_token_id], dtype=np.int32)

    def pair_offset(self, first: int) -> int:
        """Return the position of the second text's first token, after a text of `first` tokens."""
        return first + len(self._templates[1][0][0]) + len(self._templates[1][2][0])

    def frame_pair(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put the special tokens around a pair of texts, and return the ids and the token types."""
        parts = list(self._templates[1])
        for at, ids in ((1, first), (3, second)):
            parts[at] = (ids, np.full(len(ids), parts[at][1][0], dtype=np.int32))
        ids, types = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        return self._never_empty(ids), types if len(ids) else np.zeros(1, dtype=np.int32)


class MarianTokens(Tokens):
    """Marian has a SentencePiece model for each side and no fast tokenizer, so it serves whole texts alone."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        none, end = np.zeros(0, np.int32), np.array([tokenizer.eos_token_id], np.int32)
        self._templates = [[(none, none), (none, none), (end, end * 0)]]

    def _ids(self, side: str, texts: Sequence[str]) -> list[np.ndarray]:
        encoded = (
            self.tokenizer(**{side: [text.strip() for text in texts]}, add_special_tokens=False, verbose=False)
            if texts
            else {"input_ids": []}
        )
        return [np.array(ids, np.int32) for ids in encoded["input_ids"]]

    def texts(self, texts: Sequence[str]) -> list[np.ndarray]:
        return self._ids("text", texts)

    def targets(self, texts: Sequence[str]) -> list[np.ndarray]:
        return self._ids("text_target", texts)

    def text_of(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True).strip()

    def normalised(self, text: str) -> str:
        return text


def tokens_of(tokenizer: Any, max_length: int) -> Tokens:
    return (Tokens if hasattr(tokenizer, "backend_tokenizer") else MarianTokens)(tokenizer, max_length)
