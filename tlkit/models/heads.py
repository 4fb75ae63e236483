"""The output layer of a classifier, tagger or regressor."""

from typing import Any

import torch
from torch import nn

from tlkit.models.pretrained import Head, PretrainedModel


def output_layer(model: Any) -> nn.Linear:
    encoder = set(model.base_model.modules())
    return [module for module in model.modules() if isinstance(module, nn.Linear) and module not in encoder][-1]


def load_with_labels(pretrained: PretrainedModel, head: Head, labels: list[str], *, keep: bool, **changes: Any) -> Any:
    """Return the model with an output for each label.

    Unless `keep`, that layer is new even if the old one would fit.
    """
    model = pretrained.load(
        head,
        may_be_new=not keep,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
        **changes,
    )
    if not keep:
        layer = output_layer(model)
        nn.init.normal_(layer.weight, std=getattr(model.config, "initializer_range", 0.02))
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return model


@torch.no_grad()
def rescale_output(model: Any, scale: float, shift: float) -> None:
    """Make the model give `scale * old output + shift`."""
    layer = output_layer(model)
    layer.weight.mul_(scale)
    if shift or layer.bias is not None:
        layer.bias.mul_(scale).add_(shift)
