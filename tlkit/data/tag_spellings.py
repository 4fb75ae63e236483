"""Reading a set of entity tags in any usual spelling, such as B_PER, PER-B or M-PER."""

import re
from collections.abc import Sequence

_PREFIX = "(?P<prefix>[BIESLUMW])"
SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"{_PREFIX}[-_](?P<type>\S.*)", rf"(?P<type>\S.*)[-_]{_PREFIX}", f"{_PREFIX}(?P<type>)")
]
PREFIXES = {"M": "I", "W": "S"}  # the middle of an entity, and a whole one
UNTYPED = "ENTITY"
# Older taggers also have labels for special tokens, and X for the later pieces of a word.
OUTSIDE = re.compile(r"[0Oo]|X|(?i:pad|other|\[\w+\]|</?\w+>)")


def usual_spelling(labels: Sequence[str]) -> list[str]:
    """Spell tags as O, B-PER and I-PER. Labels that are not such tags as a set are returned as they are."""
    inside = [label for label in labels if not OUTSIDE.fullmatch(label)]
    readings = [{label: match for label in inside if (match := spelling.fullmatch(label))} for spelling in SPELLINGS]
    matches = max(readings, key=len)
    if 2 * len(matches) <= len(inside) or not any(match["prefix"] in "BIbi" for match in matches.values()):
        return list(labels)
    tags = {}
    for label, match in matches.items():
        prefix = match["prefix"].upper()
        tags[label] = f"{PREFIXES.get(prefix, prefix)}-{match['type'] or UNTYPED}"
    return [tags.get(label, label) if label in inside else "O" for label in labels]
