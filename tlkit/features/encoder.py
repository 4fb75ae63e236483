"""One frozen model as `Embedder` and `extract` read it: its layers, its window, its pooling and its prompt."""

from typing import Any

from tlkit.config.features import EmbedderSettings
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError
from tlkit.features.embed import OF_TEXTS, Embed, Vectors
from tlkit.features.layers import default_layers, parse_layers
from tlkit.features.passages import Passages
from tlkit.metrics.cosines import unit_length
from tlkit.models.sentence_head import SentenceHead, chosen_prompt, search_prompts
from tlkit.models.stored import USUAL_LENGTH, StoredModel, is_export


def pooling_flags(model: StoredModel) -> dict[str, Any]:
    """Ask for vectors of length 1, as the model defines them or else as the mean of its top layer."""
    return {"normalize": True} | ({"sentence_pool": "model"} if model.is_embedder else {"layers": "-1"})


class Encoder:
    def __init__(self, settings: EmbedderSettings, pretrained: StoredModel) -> None:
        self.settings, self.pretrained, depth = settings, pretrained, pretrained.depth
        if pretrained.is_decoder and settings.sentence_pool == "cls":
            raise TlkitError("A decoder's first token has seen no other. Use --sentence-pool last or mean.")
        self.head = SentenceHead(pretrained) if settings.sentence_pool == "model" else None
        usual_layers = "-1" if is_export(pretrained.name) else default_layers(depth)
        self.layer_names = settings.layers if "layers" in settings.model_fields_set else usual_layers
        try:
            self.layers = parse_layers(self.layer_names, depth)
        except TlkitError as error:
            raise TlkitError(f"{pretrained.name}: {error}") from None
        if is_export(pretrained.name) and self.layers != [depth]:
            raise TlkitError(f"{pretrained.name} is an export, which gives its top layer alone. Leave out --layers.")
        self.width = pretrained.width * (len(self.layers) if settings.combine == "concat" else 1)
        usual = self.head.max_length if self.head else pretrained.record.max_length or USUAL_LENGTH
        self.tokens = pretrained.tokens(settings.max_length, usual)
        self.prompt("sentence")  # An unknown name is refused now.

    def prompt(self, level: str) -> str:
        settings = self.settings
        if settings.prompt is not None or level not in OF_TEXTS:
            return settings.prompt or ""
        if level == "passage" and not settings.prompt_name:
            return search_prompts(self.pretrained).document
        return chosen_prompt(self.pretrained, settings.prompt_name) if settings.prompt_name or self.head else ""

    def task(self, level: str, splitter: Splitter, length: float, prompt: str | None = None) -> Embed:
        """With --normalize, each vector is scaled to `length`. A `prompt` stands in for that of the settings."""
        settings, head = self.settings, self.head if level in OF_TEXTS else None
        if head:
            settings = settings.model_copy(update={"sentence_pool": head.pooling})
        if (level, settings.context) == ("sentence", "document") and settings.sentence_pool in ("cls", "last"):
            raise TlkitError(
                "Sentences that share a window share its first and last token. Use --sentence-pool mean or max."
            )
        if level not in OF_TEXTS and (settings.prompt or settings.prompt_name):
            raise TlkitError("A prompt is for sentence vectors. Ask for those, or leave it out.")
        prompt = self.prompt(level) if prompt is None else prompt
        if (prompt or level == "passage") and settings.context == "document":
            raise TlkitError("Each text is read by itself here, so texts can't share windows. Leave out --context.")
        shape = (len(self.layers), self.width) if settings.combine == "none" else (self.width,)
        vectors = Vectors(shape, (head.width,) if head else shape, [head] if head else [])
        if kept := settings.dimensions:
            if kept > vectors.shape[-1]:
                raise TlkitError(f"--dimensions {kept} is more than these vectors have, which is {vectors.shape[-1]}.")
            vectors = Vectors(shape, (*vectors.shape[:-1], kept), [*vectors.steps, lambda rows: rows[..., :kept]])
        if settings.normalize:
            vectors.steps.append(lambda rows: length * unit_length(rows))
        kind = Passages if level == "passage" else Embed
        return kind(self.tokens, splitter, settings, level, vectors, prompt, not head or head.pools_prompt)
