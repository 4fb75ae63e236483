"""Opening and saving a checkpoint's tokenizer, such that it gives the ids that its tokenizer.json does.

Most of transformers' tokenizer classes build their own normalizer and pre-tokenizer, and drop those of the file.
"""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from tlkit.console import say, warn
from tlkit.errors import TlkitError, first_line
from tlkit.files import read_json, write_json
from tlkit.models.files.hub import find_file, quiet_transformers

CONFIG = "tokenizer_config.json"
STRIPS = "tlkit_strips"  # in that file, says that the first step of the normalizer is for other libraries alone
# An uncased vocabulary may hold a few capitals, in tokens that were added to it. A cased one has a tenth or more.
LEAST_CAPITALISED = 0.02
SPACED_TEXT = "a  b\n\nc\td \u00a0e\u3000f . g"
ABOUT_SPACES = re.compile(r"(?:\\[snrt]|[\s\[\]{}|+,\d])*")


def open_tokenizer(name: str, revision: str | None, trust_remote_code: bool, config: Any) -> Any:
    """Open the tokenizer. Where no file says whether it lower-cases, its vocabulary decides."""
    options = {"revision": revision, "trust_remote_code": trust_remote_code, "config": config}
    settings = read_json(path) if (path := find_file(name, CONFIG, revision)) else {}
    if settings.get("auto_map") and not trust_remote_code:
        raise TlkitError(f"The tokenizer of {name} has code of its own. Read that, and pass --trust-remote-code.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*sacremoses")  # Marian's tokenizer recommends it, and does not use it.
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if not hasattr(tokenizer, "backend_tokenizer") and config.model_type != "marian":
        raise TlkitError(f"{name} has no fast tokenizer (tokenizer.json), which aligning words needs.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one
        raise TlkitError(f"{name} has no tokenizer files. Save the tokenizer in the same folder as the model.")
    if hasattr(tokenizer, "backend_tokenizer") and (file := find_file(name, "tokenizer.json", revision)):
        if type(tokenizer) is not transformers.PreTrainedTokenizerFast:
            _follow(tokenizer, file)
        if tokenizer.init_kwargs.pop(STRIPS, False):
            _stop_stripping(tokenizer.backend_tokenizer)
        lowers = tokenizer.backend_tokenizer.normalizer and tokenizer.backend_tokenizer.normalizer.normalize_str("A")
        if settings.get("do_lower_case") not in (None, "a" in (lowers or "")) and hasattr(tokenizer, "has_own_steps"):
            warn(f"{name}: do_lower_case in {CONFIG} contradicts tokenizer.json, which is followed.")
    elif getattr(tokenizer, "do_lower_case", False) and "do_lower_case" not in settings and _is_cased(tokenizer):
        say(f"Keeping the case of the text: {name} has a cased vocabulary, and no setting that says otherwise.")
        return transformers.AutoTokenizer.from_pretrained(name, do_lower_case=False, **options)
    return tokenizer


def _is_cased(tokenizer: Any) -> bool:
    vocabulary = tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False)
    lettered = [token for token in vocabulary if token.lower() != token.upper() and token[0] not in "[<"]
    return sum(token != token.lower() for token in lettered) > LEAST_CAPITALISED * len(lettered)


def _follow(tokenizer: Any, file: Path) -> None:
    """Give the tokenizer the steps of its file, unless its class has built steps that do the same."""
    try:
        stored: Any = Tokenizer.from_file(str(file))
    except Exception as error:  # tokenizers raises no narrower kind
        raise TlkitError(f"{file} is damaged: {first_line(error)}") from error
    built = tokenizer.backend_tokenizer
    if _steps(built) == _steps(stored) and _pieces(built) == _pieces(stored):
        return
    if _model_options(built) != _model_options(stored):
        built.model = stored.model
    built.normalizer, built.pre_tokenizer, built.decoder = stored.normalizer, stored.pre_tokenizer, stored.decoder
    tokenizer.has_own_steps = True


def _steps(backend: Any) -> list[Any]:
    """List all that a tokenizer does to a text, but for the steps that only tidy its spaces."""

    def flat(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if step["type"] == "Sequence":
            yield from (x for inner in step.get("normalizers", step.get("pretokenizers", [])) for x in flat(inner))
        elif step["type"] not in ("Strip", "WhitespaceSplit"):
            is_of_spaces = step["type"] == "Replace" and ABOUT_SPACES.fullmatch(*step["pattern"].values())
            yield from [] if is_of_spaces and not step["content"].strip(" \u2581") else [step]

    parts = (json.loads(part.__getstate__()) for part in (backend.normalizer, backend.pre_tokenizer) if part)
    return [*(step for part in parts for step in flat(part)), _model_options(backend)]


def _model_options(backend: Any) -> list[Any]:
    names = ("continuing_subword_prefix", "end_of_word_suffix", "byte_fallback", "ignore_merges")
    return [type(backend.model), *(getattr(backend.model, name, None) or None for name in names)]


def _pieces(backend: Any) -> list[str]:
    text = backend.normalizer.normalize_str(SPACED_TEXT) if backend.normalizer else SPACED_TEXT
    return [piece for piece, _ in backend.pre_tokenizer.pre_tokenize_str(text)] if backend.pre_tokenizer else [text]


def mark_stripping(tokenizer: Any) -> None:
    """Have a tokenizer ignore the spaces around a text, as tlkit does. A byte-level one makes tokens of them."""
    backend = tokenizer.backend_tokenizer
    if backend.encode(" a \n").ids != backend.encode("a").ids:
        backend.normalizer = normalizers.Sequence([normalizers.Strip(), *filter(None, [backend.normalizer])])
        tokenizer.has_own_steps = tokenizer.init_kwargs[STRIPS] = True


def _stop_stripping(backend: Any) -> None:
    """Undo `mark_stripping`, which would also take the space from a split word and from the words beside a mask."""
    _, *others = backend.normalizer
    backend.normalizer = normalizers.Sequence(others) if len(others) > 1 else next(iter(others), None)


def mark_first_words(tokenizer: Any) -> None:
    """Have a byte-level tokenizer spell a text's first word like the others, as a tagger saw it in training.

    ModernBERT's tokenizer ignores the `add_prefix_space` argument, so the backend is set too.
    """
    first = tokenizer.backend_tokenizer.pre_tokenizer
    steps: Any = first if isinstance(first, pre_tokenizers.Sequence) else [first]
    for step in steps:
        if isinstance(step, pre_tokenizers.ByteLevel):
            step.add_prefix_space = True
            tokenizer.add_prefix_space = tokenizer.init_kwargs["add_prefix_space"] = True


def save_tokenizer(folder: Path, tokenizer: Any) -> None:
    """Save a tokenizer. One whose class would drop some of its steps is saved under the class that keeps them all."""
    for name in ("name_or_path", "is_local", "local_files_only"):
        tokenizer.init_kwargs.pop(name, None)
    with quiet_transformers():
        tokenizer.save_pretrained(folder)
    is_stock = type(tokenizer).__module__.startswith("transformers.")
    if hasattr(tokenizer, "has_own_steps") and is_stock and not hasattr(tokenizer, "src_lang"):
        plain = {"tokenizer_class": "PreTrainedTokenizerFast", "padding_side": tokenizer.padding_side}
        write_json(
            folder / CONFIG, read_json(folder / CONFIG) | plain | {"model_input_names": tokenizer.model_input_names}
        )
