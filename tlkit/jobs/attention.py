"""`tlkit attention`."""

from pathlib import Path
from typing import Any

import torch

from tlkit.config.features import AttentionSettings
from tlkit.config.fields import Location
from tlkit.console import quietly, say
from tlkit.data.tables.cells import as_text
from tlkit.errors import TlkitError
from tlkit.jobs.signatures import with_settings
from tlkit.models.network import takes_token_types
from tlkit.models.pretrained import PretrainedModel
from tlkit.reports.attention import attention_page
from tlkit.reports.card import public_name
from tlkit.runs.folder import result_file, write_page

MOST_TOKENS = 256  # a page grows with their square: 13 MB at this many, for a model of BERT-base's size


@with_settings("attention")
def attention(**flags: Any) -> Path:
    """Write a page on which to browse a model's attention over a text."""
    settings = AttentionSettings.parse(flags)
    out = settings.out
    if out.suffix.lower() not in (".html", ".htm"):
        raise TlkitError(f"End --out in .html, as in {out.stem or 'page'}.html.")
    texts = [as_text(text, "--text").strip() for text in (settings.text, settings.pair) if text is not None]
    with (
        quietly(settings.quiet),
        result_file(out, settings, overwrite=settings.overwrite),
        torch.random.fork_rng([]),
        torch.no_grad(),
    ):
        pretrained = PretrainedModel.of(settings)
        limit = min(MOST_TOKENS, pretrained.length_limit())
        pretrained.tokens(limit)  # which turns off any truncation that the tokenizer was saved with
        encoding = pretrained.tokenizer.backend_tokenizer.encode(*texts)
        if len(encoding) > limit:
            raise TlkitError(
                f"The text has {len(encoding):,} tokens, and a page shows up to {limit}. Give a shorter one."
            )
        if all(encoding.special_tokens_mask):
            raise TlkitError("--text is empty.")
        model = pretrained.load("none", _attn_implementation="eager").eval()
        inputs = {"input_ids": encoding.ids} | (
            {"token_type_ids": encoding.type_ids} if takes_token_types(model) else {}
        )
        output = model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}, output_attentions=True).attentions
        if not output or any(layer.shape != (1, output[0].shape[1], len(encoding), len(encoding)) for layer in output):
            raise TlkitError(f"{pretrained.name} does not give a weight for each pair of tokens in each layer.")
        say(
            f"model: {pretrained.name}: {len(output)} layers of {output[0].shape[1]} heads, over {len(encoding)} tokens"
        )
        name = public_name(pretrained.name, Location(hub=True))
        page = attention_page(name, texts, _tokens(encoding, texts), torch.cat(output).numpy())
        write_page(out, page)
    return out


def _tokens(encoding: Any, texts: list[str]) -> list[dict[str, Any]]:
    """Return each token as the text spells it, since a byte-level tokenizer's own names for them can't be read."""
    tokens, previous = [], None
    rows = zip(encoding.tokens, encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
    for name, text, word, (start, end) in rows:
        shown = name if text is None else texts[text][start:end].strip() or name
        tokens.append({"text": shown, "name": name, "special": text is None, "continues": previous == (text, word)})
        previous = None if text is None else (text, word)
    return tokens
