"""How a tokenizer takes to a split."""

import math
from array import array
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from tlkit.data.cache import remembered
from tlkit.data.examples import Split, chunks
from tlkit.data.findings import Finding, Findings
from tlkit.data.text.tokens import Tokens

UNKNOWN_SHARE_TO_WARN = 0.02
ROWS_AT_A_TIME = 500


def spread(lengths: Iterable[int]) -> dict[str, int]:
    median, high, longest = np.percentile(np.asarray(lengths), [50, 95, 100], method="higher").tolist()
    return {"median": median, "p95": high, "max": longest}


@remembered
def unreadable_text(split: Split, tokens: Tokens) -> Finding | None:
    """Return the finding that the tokenizer does not know much of the split's text, if that is so."""
    return measure(split, tokens)[1].get("unknown_tokens")


@remembered
def token_count(split: Split, tokens: Tokens) -> float:
    """Estimate the tokens of a split's texts from their characters, of which only a sample is tokenised."""
    characters = sampled = counted = 0
    for number, examples in enumerate(chunks(split), 1):
        size = sum(len(example.text) for example in examples)
        characters += size
        if math.isqrt(number) ** 2 == number:
            sampled, counted = sampled + size, counted + sum(map(len, tokens.texts([x.text for x in examples])))
    return characters * counted / max(sampled, 1)


def measure(split: Split, tokens: Tokens) -> tuple[dict[str, Any], Findings]:
    """Return lengths with the special tokens, the share of rows past the window, and the share of unknown tokens."""
    lengths, findings, real, unknown, examples = array("i"), Findings(), 0, 0, iter(split)
    while chunk := list(islice(examples, ROWS_AT_A_TIME)):
        texts, pairs = tokens.texts([x.text for x in chunk]), tokens.texts([x.pair or "" for x in chunk])
        for example, text, pair in zip(chunk, texts, pairs, strict=True):
            size, capacity = len(text) + len(pair), tokens.capacity(1 if example.pair is None else 2)
            lengths.append(size + tokens.max_length - capacity)
            if size > capacity:
                findings.add("long_text", f"has more than {tokens.max_length} tokens (--max-length).", example.where)
            lost = int(np.count_nonzero(np.concatenate([text, pair]) == tokens.tokenizer.unk_token_id))
            if lost:
                findings.add("unknown_tokens", "", example.where)
            real, unknown = real + size, unknown + lost
    share, worst = unknown / max(real, 1), findings.pop("unknown_tokens", None)
    if worst and share > UNKNOWN_SHARE_TO_WARN:
        message = (
            f"the model can't read some of this text: {share:.1%} of the split's tokens are unknown to its "
            "tokenizer. Try a --model whose vocabulary covers this language and its symbols."
        )
        findings[worst.kind] = Finding(worst.kind, message, worst.places, worst.count)
    long = findings["long_text"].count if "long_text" in findings else 0
    return {"tokens": spread(lengths), "past_limit": long / len(lengths), "unknown_tokens": share}, findings
