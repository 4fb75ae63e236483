"""The tokens by which translation models are told their languages.

NLLB and mBART-50 begin both texts with a code. The first mBART ends the source with one, and starts its decoder from
the other. A Marian model with several target languages reads `>>code<<` before the source.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from tlkit.errors import TlkitError, listing, quoted

CODE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}")


@dataclass(frozen=True)
class LanguageCodes:
    source: int | None = None
    target: int | None = None
    ends_source: bool = False
    lead: str = ""

    @classmethod
    def of(cls, tokenizer: Any, source: str | None, target: str | None) -> "LanguageCodes":
        """Check the codes that the user gave, and set the tokenizer to them."""
        if hasattr(tokenizer, "src_lang"):
            known = sorted(filter(CODE.fullmatch, tokenizer.get_added_vocab()))
            codes = _checked("--source-language", source, known), _checked("--target-language", target, known)
            tokenizer.src_lang, tokenizer.tgt_lang = codes
            tokenizer.init_kwargs.update(src_lang=codes[0], tgt_lang=codes[1])
            source_id, target_id = tokenizer.convert_tokens_to_ids(list(codes))
            return cls(source_id, target_id, not tokenizer.prefix_tokens)
        known = [code.strip("<>") for code in getattr(tokenizer, "supported_language_codes", [])]
        if source or (target and not known):
            raise TlkitError(
                f"This model takes no code for its {'source' if source else 'target'} language. Leave that flag out."
            )
        return (
            cls(lead=f">>{_checked('--target-language', target and target.strip('<>'), known)}<<") if known else cls()
        )

    def as_target(self, framed: np.ndarray) -> np.ndarray:
        """Turn a text that is framed as a source into the tokens that the decoder is to write."""
        if self.target is None:
            return framed
        return framed[:-1] if self.ends_source else np.concatenate([[self.target], framed[1:]], dtype=framed.dtype)

    def steer(self, generation: Any) -> None:
        """Have a model's generation config begin each output with the target's code."""
        if self.target is not None:
            setattr(generation, "decoder_start_token_id" if self.ends_source else "forced_bos_token_id", self.target)


def _checked(flag: str, code: str | None, known: list[str]) -> str:
    if code in known:
        return str(code)
    near = [name for name in known if code and name.startswith(code.lower()[:2])] or known
    problem = f"{flag} {quoted(code)} is not a code of this model" if code else f"This model needs {flag}"
    raise TlkitError(f"{problem}. Its codes include {listing(near)}.")
