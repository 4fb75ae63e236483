"""A classifier that reads the mean of its tokens, and is still an ordinary transformers model on disk.

There its encoder has one more layer, which saving writes and loading takes off. With queries and keys of zero,
attention takes the mean of the tokens that are not padding. That is scaled up until the residual no longer counts, the
layer's norms give it a fixed length, and the head's first layer passes it on. `MeanHead` does the same sums.

MPNet adds a bias for each distance to the attention of every layer. Its queries and keys are constants whose product is
so large that the bias is rounded away.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers.activations import get_activation

from tlkit.models.heads.head import Head, HeadedModel
from tlkit.models.stack import blocks

MARK = "tlkit_pooling_layer"  # in config.json
# For each family, the activation in its head, and a shift that takes the vector to where that is nearly linear.
FAMILIES = dict.fromkeys(("bert", "roberta", "mpnet", "xlm-roberta", "camembert"), ("tanh", 0.0))
FAMILIES |= {"distilbert": ("relu", 0.3), "electra": ("gelu", 1.5), "deberta-v2": ("gelu", 1.5)}
TRAINS_FIRST_LAYER = ("xlm-roberta", "camembert")  # Their stored runs and checkpoints have trained weights there.
AMPLIFICATION, PASSED_ON, DROWNING = 1000.0, 0.1, 2.0**16
LINEAR_LAYERS = 6  # in a layer that has no matrices for relative positions


class MeanHead(Head):
    reads = "window"

    def __init__(self, config: Any, first: nn.Linear, output: nn.Linear) -> None:
        super().__init__(output.in_features, output.out_features)
        self.activation = get_activation(getattr(config, "pooler_hidden_act", FAMILIES[config.model_type][0]))
        self.epsilon, self.first, self.output = getattr(config, "layer_norm_eps", 1e-12), first, output

    def forward(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        vectors = AMPLIFICATION * states.sum(1) / mask.sum(1, keepdim=True) + states[:, 0]
        for _ in range(2):
            vectors = nn.functional.layer_norm(vectors, vectors.shape[1:], eps=self.epsilon)
        return self.output(self.activation(self.first(vectors)))


class _MeanPooled(HeadedModel):
    def __init__(self, classifier: Any, *, passes_on: bool = False) -> None:
        layers = {layer for block in blocks(classifier) for layer in block.modules()}
        *_, first, output = (layer for layer in _linear_layers(classifier) if layer not in layers)
        super().__init__(classifier.base_model, MeanHead(classifier.config, first, output))
        is_trained = self.config.model_type in TRAINS_FIRST_LAYER
        if passes_on or not is_trained:
            nn.init.eye_(first.requires_grad_(False).weight).mul_(PASSED_ON)
            first.bias.fill_(FAMILIES[self.config.model_type][1])
        first.requires_grad_(is_trained)
        self._classifier = (classifier,)  # It shares this model's layers, so it is kept out of its modules.

    @property
    def stored(self) -> Any:
        return self._classifier[0]

    def save_head(self, folder: Path) -> None:
        """Write nothing, as the classifier holds all of the head's weights."""

    def save_pretrained(self, folder: Path, state_dict: Any = None) -> None:
        classifier, marked = self.stored, copy.deepcopy(self.config)
        marked.update({MARK: True, "num_hidden_layers": marked.num_hidden_layers + 1})
        classifier.config = marked
        try:
            classifier.save_pretrained(folder, state_dict=classifier.state_dict() | _pooling_layer(classifier))
        finally:
            classifier.config = self.config


def _linear_layers(module: nn.Module) -> list[Any]:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)]


def _pooling_layer(model: Any) -> dict[str, torch.Tensor]:
    """Return the tensors of the layer that follows the model's last."""
    last = blocks(model)[-1]
    stack, _, number = next(name for name, module in model.named_modules() if module is last).rpartition(".")
    query, key, value, output, *_ = _linear_layers(last)
    values = {x.weight: scale * torch.eye(x.in_features) for x, scale in ((value, 1), (output, AMPLIFICATION))}
    values |= {x.weight: torch.ones(x.weight.shape) for x in last.modules() if isinstance(x, nn.LayerNorm)}
    if model.config.model_type == "mpnet":
        values |= {x.bias: torch.full(x.bias.shape, DROWNING) for x in (query, key)}
    tensors = last.named_parameters(prefix=f"{stack}.{int(number) + 1}")
    return {name: values.get(tensor, torch.zeros(tensor.shape)) for name, tensor in tensors}


def pool_by_mean(model: Any, *, passes_on: bool = False) -> Any:
    """Return a sequence classifier that pools by the mean, if its family allows that.

    With `passes_on`, a first layer that is trained starts as the fixed one of other families is.
    """
    if isinstance(model, HeadedModel):
        return model
    if model.config.model_type == "modernbert":
        model.config.classifier_pooling = "mean"
    can_pool = model.config.model_type in FAMILIES and len(_linear_layers(blocks(model)[-1])) == LINEAR_LAYERS
    return _MeanPooled(model, passes_on=passes_on) if can_pool else model


def take_pooling_layer_off(model: Any) -> Any:
    """Return a classifier that was loaded with its pooling layer as one that has `MeanHead`."""
    delattr(model.config, MARK)
    last = blocks(model)[-1]
    if model.config.model_type == "mpnet" and not _linear_layers(last)[0].bias.any():
        return model  # It was trained under a layer that takes no true mean, so it keeps that as any other layer.
    del next(x for x in model.modules() if isinstance(x, nn.ModuleList) and last in x)[-1]
    model.config.num_hidden_layers -= 1
    return _MeanPooled(model)


def without_pooling_layer(config: Any) -> Any:
    """Return the config of the encoder alone."""
    if getattr(config, MARK, False):
        config = copy.deepcopy(config)
        config.num_hidden_layers -= 1
        delattr(config, MARK)
    return config
