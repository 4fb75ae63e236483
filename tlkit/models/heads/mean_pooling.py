"""A classifier that reads the mean of its tokens, and is still an ordinary transformers model.

Its encoder gets one more layer, whose weights are set and never trained. With queries and keys of zero, attention
takes the mean of the tokens that are not padding. That is scaled up until the residual no longer counts, the layer's
norm gives it a fixed length, and the head's first layer passes it on.

MPNet adds a bias for each distance to the attention of every layer. In memory a hook keeps that from this layer. On
disk, queries and keys are constants whose product is so large that the bias is rounded away.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from tlkit.models.stack import blocks

MARK = "tlkit_pooling_layer"  # in config.json
# For each family, a shift that takes the vector to where the activation in its head is nearly linear.
SHIFTS = {"bert": 0.0, "roberta": 0.0, "xlm-roberta": 0.0, "camembert": 0.0, "mpnet": 0.0}
SHIFTS |= {"distilbert": 0.3, "electra": 1.5, "deberta-v2": 1.5}
AMPLIFICATION, PASSED_ON, DROWNING = 1000.0, 0.1, 2.0**16


def pool_by_mean(model: Any) -> None:
    """Make a sequence classifier pool by the mean, if its family allows that."""
    config, layers = model.config, blocks(model)
    if config.model_type == "modernbert":
        config.classifier_pooling = "mean"
    if getattr(config, MARK, False) or config.model_type not in SHIFTS:
        return
    layer = copy.deepcopy(layers[-1])
    query, key, value, output, *others = (module for module in layer.modules() if isinstance(module, nn.Linear))
    if len(others) != 2:  # It has matrices for relative positions too.
        return
    with torch.no_grad():
        for linear, scale in ((query, 0), (key, 0), (value, 1), (output, AMPLIFICATION), *((x, 0) for x in others)):
            nn.init.eye_(linear.weight).mul_(scale)
            linear.bias.zero_()
        for norm in (module for module in layer.modules() if isinstance(module, nn.LayerNorm)):
            norm.reset_parameters()
        first = _first_of_head(model)
        nn.init.eye_(first.weight).mul_(PASSED_ON)
        first.bias.fill_(SHIFTS[config.model_type])
    stack = next(module for module in model.modules() if isinstance(module, nn.ModuleList) and layers[-1] in module)
    stack.append(layer)
    config.num_hidden_layers += 1
    setattr(config, MARK, True)
    fix_pooling(model)
    if config.model_type == "mpnet":
        _ignore_distances(layer)


def _ignore_distances(layer: Any) -> None:
    layer.register_forward_pre_hook(lambda _, given: (*given[:2], None, *given[3:]))
    layer.ignores_distances = True
    _set_queries_and_keys(layer, 0)


def _set_queries_and_keys(layer: Any, value: float) -> None:
    for linear in (layer.attention.attn.q, layer.attention.attn.k):
        linear.bias.data.fill_(value)


def pooling_as_loaded(model: Any) -> None:
    """Undo `pooling_as_stored` in a model that has just been read."""
    if getattr(model.config, MARK, False) and model.config.model_type == "mpnet":
        layer: Any = blocks(model)[-1]
        if layer.attention.attn.q.bias.any():
            _ignore_distances(layer)


@contextmanager
def pooling_as_stored(model: Any) -> Iterator[None]:
    """Give the model, for the block, the weights with which it takes the mean without a hook."""
    layers = [module for module in model.modules() if hasattr(module, "ignores_distances")]
    for layer in layers:
        _set_queries_and_keys(layer, DROWNING)
    try:
        yield
    finally:
        for layer in layers:
            _set_queries_and_keys(layer, 0)


def fix_pooling(model: Any) -> None:
    """Keep the pooling of a model that has it out of training, and free of dropout."""
    if not getattr(model.config, MARK, False):
        return
    layer, encoder = blocks(model)[-1], set(model.base_model.modules())
    for module in (layer, _first_of_head(model)):
        module.requires_grad_(False)
    for module in (*layer.modules(), *(module for module in model.modules() if module not in encoder)):
        if isinstance(module, nn.Dropout):
            module.p = 0.0


def _first_of_head(model: Any) -> nn.Linear:
    return [module for module in model.modules() if isinstance(module, nn.Linear)][-2]


def without_pooling_layer(config: Any) -> Any:
    """Return the config of the encoder alone, as every head but the classifier's sees it."""
    if getattr(config, MARK, False):
        config = copy.deepcopy(config)
        config.num_hidden_layers -= 1
        delattr(config, MARK)
    return config
