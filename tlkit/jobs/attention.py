"""`tlkit attention`."""

from pathlib import Path
from typing import Any

import torch

from tlkit.config.features import AttentionSettings
from tlkit.config.fields import Location
from tlkit.console import quietly, say
from tlkit.data.examples import Example
from tlkit.data.tables.cells import as_text
from tlkit.data.text.tokens import SPACES
from tlkit.engine.model_choice import ENCODER, with_model
from tlkit.errors import TlkitError
from tlkit.jobs.signatures import with_settings
from tlkit.models.language import Seq2SeqNetwork
from tlkit.models.network import takes_token_types
from tlkit.models.pretrained import PretrainedModel
from tlkit.prediction.predictor import Predictor
from tlkit.reports.attention import attention_page
from tlkit.reports.card import public_name
from tlkit.runs.commands import inference_settings
from tlkit.runs.folder import result_file, write_page

MOST_TOKENS = 256  # a page grows with their square: 13 MB at this many, for a model of BERT-base's size

# The texts, the tokens that look and those that are looked at, and the weights of each layer.
Shown = tuple[list[str], list[list[dict[str, Any]]], Any]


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
        settings = with_model(settings, ENCODER, texts)
        pretrained = PretrainedModel.of(settings, seq2seq=True)
        if not pretrained.config.is_encoder_decoder and (settings.source_language or settings.target_language):
            raise TlkitError(f"{pretrained.name} is no encoder-decoder, and takes no language codes.")
        texts, sides, layers = (_across if pretrained.config.is_encoder_decoder else _within)(
            pretrained, settings, texts
        )
        if not layers or any(layer.shape != (1, layers[0].shape[1], *map(len, sides)) for layer in layers):
            raise TlkitError(f"{pretrained.name} does not give a weight for each pair of tokens in each layer.")
        say(
            f"model: {pretrained.name}: {len(layers)} layers of {layers[0].shape[1]} heads, over {len(sides[1])} tokens"
        )
        name = public_name(pretrained.name, Location(hub=True))
        write_page(out, attention_page(name, texts, sides, torch.cat(layers).numpy()))
    return out


def _check_length(tokens: int, limit: int) -> None:
    if tokens > limit:
        raise TlkitError(f"The text has {tokens:,} tokens, and a page shows up to {limit}. Give a shorter one.")


def _within(pretrained: PretrainedModel, settings: AttentionSettings, texts: list[str]) -> Shown:
    limit = min(MOST_TOKENS, pretrained.length_limit())
    pretrained.tokens(limit)  # which turns off any truncation that the tokenizer was saved with
    encoding = pretrained.tokenizer.backend_tokenizer.encode(*texts)
    _check_length(len(encoding), limit)
    if all(encoding.special_tokens_mask):
        raise TlkitError("--text is empty.")
    model = pretrained.load("none", _attn_implementation="eager").eval()
    inputs = {"input_ids": encoding.ids} | ({"token_type_ids": encoding.type_ids} if takes_token_types(model) else {})
    output = model(**{name: torch.tensor([ids]) for name, ids in inputs.items()}, output_attentions=True)
    return texts, [_tokens(encoding, texts)] * 2, output.attentions


def _across(pretrained: PretrainedModel, settings: AttentionSettings, texts: list[str]) -> Shown:
    """Return where the decoder looks in the source as it writes each token of the output."""
    flags = settings.model_dump(
        include={"model", "revision", "trust_remote_code", "source_language", "target_language"}
    )
    predictor = Predictor(inference_settings("load", flags | {"quiet": True}))
    task: Any = predictor.task
    limit = min(MOST_TOKENS, task.tokens.capacity())
    for ids in task.tokens.texts(texts):
        _check_length(len(ids), limit)
    if not texts[0]:
        raise TlkitError("--text is empty.")
    texts = [*texts, predictor.predict(texts)[0]["output"]] if len(texts) == 1 else texts
    predictor.unload()
    ((window,),) = task.encode([Example(texts[0], label=texts[1])], training=True)
    model = pretrained.load(pretrained.head, _attn_implementation="eager").eval()
    task.codes.steer(model.generation_config)
    batch = Seq2SeqNetwork(model, pretrained.head).collate([window])
    output = model(input_ids=batch["input_ids"], decoder_input_ids=batch["decoder_input_ids"], output_attentions=True)
    return (
        texts,
        [_pieces(pretrained.tokenizer, x.tolist()) for x in (batch["targets"], batch["input_ids"][0])],
        output.cross_attentions,
    )


def _pieces(tokenizer: Any, ids: list[int]) -> list[dict[str, Any]]:
    pieces, special = list[dict[str, Any]](), set(tokenizer.all_special_ids)
    for id, name in zip(ids, tokenizer.convert_ids_to_tokens(ids), strict=True):
        follows = bool(pieces) and not pieces[-1]["special"] and id not in special and name[0] not in SPACES
        text = tokenizer.convert_tokens_to_string([name]).strip() or name
        pieces.append({"text": text, "name": name, "special": id in special, "continues": follows})
    return pieces


def _tokens(encoding: Any, texts: list[str]) -> list[dict[str, Any]]:
    """Return each token as the text spells it, since a byte-level tokenizer's own names for them can't be read."""
    tokens, previous = [], None
    rows = zip(encoding.tokens, encoding.sequence_ids, encoding.word_ids, encoding.offsets, strict=True)
    for name, text, word, (start, end) in rows:
        shown = name if text is None else texts[text][start:end].strip() or name
        tokens.append({"text": shown, "name": name, "special": text is None, "continues": previous == (text, word)})
        previous = None if text is None else (text, word)
    return tokens
