"""One frozen model as `Embedder` and `extract` read it: its layers, its window, its pooling and its prompt."""

from tlkit.config.features import EmbedderSettings
from tlkit.data.text.words import Splitter
from tlkit.errors import TlkitError
from tlkit.features.embed import Embed, Vectors
from tlkit.features.layers import default_layers, parse_layers
from tlkit.metrics.cosines import unit_length
from tlkit.models.pretrained import USUAL_LENGTH, PretrainedModel
from tlkit.models.sentence_head import SentenceHead, chosen_prompt


class Encoder:
    def __init__(self, settings: EmbedderSettings, pretrained: PretrainedModel) -> None:
        self.settings, self.pretrained, depth = settings, pretrained, pretrained.config.num_hidden_layers
        if pretrained.is_decoder and settings.sentence_pool == "cls":
            raise TlkitError("A decoder's first token has seen no other. Use --sentence-pool last or mean.")
        self.head = SentenceHead(pretrained) if settings.sentence_pool == "model" else None
        self.layer_names = settings.layers if "layers" in settings.model_fields_set else default_layers(depth)
        try:
            self.layers = parse_layers(self.layer_names, depth)
        except TlkitError as error:
            raise TlkitError(f"{pretrained.name}: {error}") from None
        self.width = pretrained.config.hidden_size * (len(self.layers) if settings.combine == "concat" else 1)
        usual = self.head.max_length if self.head else pretrained.record.max_length or USUAL_LENGTH
        self.tokens = pretrained.tokens(settings.max_length, usual)
        self.prompt = settings.prompt or ""
        if settings.prompt_name or (self.head and settings.prompt is None):
            self.prompt = chosen_prompt(pretrained, settings.prompt_name)

    def task(self, level: str, splitter: Splitter, length: float) -> Embed:
        """With --normalize, each vector is scaled to `length`."""
        settings, head = self.settings, self.head if level == "sentence" else None
        if head:
            settings = settings.model_copy(update={"sentence_pool": head.pooling})
        if (level, settings.context) == ("sentence", "document") and settings.sentence_pool in ("cls", "last"):
            raise TlkitError(
                "Sentences that share a window share its first and last token. Use --sentence-pool mean or max."
            )
        if level != "sentence" and (settings.prompt or settings.prompt_name):
            raise TlkitError("A prompt is for sentence vectors. Ask for those, or leave it out.")
        prompt = self.prompt if level == "sentence" else ""
        if prompt and settings.context == "document":
            raise TlkitError("Each text has its own prompt, so texts can't share windows. Leave out --context.")
        shape = (len(self.layers), self.width) if settings.combine == "none" else (self.width,)
        vectors = Vectors(shape, (head.width,) if head else shape, [head] if head else [])
        if settings.normalize:
            vectors.steps.append(lambda rows: length * unit_length(rows))
        return Embed(self.tokens, splitter, settings, level, vectors, prompt, not head or head.pools_prompt)
