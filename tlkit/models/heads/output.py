"""The output layer of a classifier, tagger or regressor."""

from typing import Any

import torch
from torch import nn

from tlkit.errors import TlkitError
from tlkit.models.heads.head import HeadedModel
from tlkit.models.pretrained import HeadSpec, PretrainedModel


def output_layer(model: Any) -> nn.Linear:
    if isinstance(model, HeadedModel):
        if not isinstance(layer := getattr(model.head, "output", None), nn.Linear):
            raise TlkitError(f"{type(model.head).__name__} needs to end in an nn.Linear that is called `output`.")
        return layer
    encoder = set(model.base_model.modules())
    return [module for module in model.modules() if isinstance(module, nn.Linear) and module not in encoder][-1]


def load_with_labels(
    pretrained: PretrainedModel, head: HeadSpec, labels: list[str], *, kept: dict[int, int], **changes: Any
) -> Any:
    """Return the model with an output for each label. `kept` maps those whose weights stay to their rows so far."""
    keep = len(kept) == len(labels) == len(pretrained.labels) and all(new == old for new, old in kept.items())
    model = pretrained.load(
        head,
        may_be_new=not keep,
        quiet=bool(kept),
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
        **changes,
    )
    if labels and not keep:
        layer = output_layer(model)
        nn.init.normal_(layer.weight, std=getattr(model.config, "initializer_range", 0.02))
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
        if kept:
            _copy_rows(output_layer(pretrained.load(head)), layer, kept)
        elif (rescaling := _rescaling(model)) is not None:
            rescaling.copy_(torch.tensor([1.0, 0.0]))
    return model


def _rescaling(model: Any) -> torch.Tensor | None:
    """Return the scale and the shift that follow a user's own head."""
    return getattr(getattr(model, "head", None), "rescaling", None)


@torch.no_grad()
def _copy_rows(old: nn.Linear, new: nn.Linear, kept: dict[int, int]) -> None:
    """A new label starts as the mean of the old ones, which never wins, so the model first answers as it did."""
    for source, target in ((old.weight, new.weight), (old.bias, new.bias)):
        if source is not None:
            target[:] = source.mean(0)
            target[list(kept)] = source[list(kept.values())]


@torch.no_grad()
def rescale_output(model: Any, scale: float, shift: float) -> None:
    """Make the model give `scale * old output + shift`."""
    if (rescaling := _rescaling(model)) is not None:
        rescaling.mul_(scale)[1] += shift
        return
    layer = output_layer(model)
    layer.weight.mul_(scale)
    if shift or layer.bias is not None:
        layer.bias.mul_(scale).add_(shift)
