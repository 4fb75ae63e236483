"""The encoders under a probe: one, or several whose hidden states stand side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlkit.config.settings import TrustSettings
from tlkit.data.text.tokens import Tokens
from tlkit.engine.runtime import Runtime
from tlkit.features.probes.design import ENCODER_FOLDER
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.saving import save_model


@dataclass(frozen=True)
class ModelStack:
    """Layers are numbered as in the shallowest model. A deeper one gives its embeddings and its top layers."""

    models: list[PretrainedModel]
    tokens: list[Tokens]

    @classmethod
    def stored(
        cls, first: PretrainedModel, tokens: Tokens, max_length: int | None, settings: TrustSettings
    ) -> "ModelStack":
        """Open those of the probe that `first` is the folder of."""
        entries = first.record.stack
        folders = (Path(first.name, ENCODER_FOLDER.format(number)) for number in range(2, len(entries) + 2))
        others = [PretrainedModel(str(folder), settings.trust_remote_code) for folder in folders]
        lengths = (x.tokens(max_length, entry.max_length or 0) for x, entry in zip(others, entries, strict=True))
        return cls([first, *others], [tokens, *lengths])

    @property
    def depth(self) -> int:
        return min(model.config.num_hidden_layers for model in self.models)

    @property
    def width(self) -> int:
        return sum(model.config.hidden_size for model in self.models)

    @property
    def parameters(self) -> int:
        return sum(model.skeleton().num_parameters() for model in self.models)

    def networks(self, runtime: Runtime, layers: Sequence[int]) -> list[Network]:
        return [runtime.encoder(model, self.own_layers(model, layers)) for model in self.models]

    def own_layers(self, model: PretrainedModel, layers: Sequence[int]) -> list[int]:
        return [layer and layer + model.config.num_hidden_layers - self.depth for layer in layers]

    def save(self, folder: Path) -> None:
        for number, model in enumerate(self.models, 1):
            save_model(folder / ENCODER_FOLDER.format(number) if number > 1 else folder, model.load("none"), model, {})
