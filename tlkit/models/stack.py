"""An encoder's layers, whatever a model calls them, and what can be done to some of them."""

from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def blocks(model: Any) -> list[nn.Module]:
    """Return the layers, lowest first, and a decoder's after its encoder's.

    Empty where the model holds them in no list.
    """
    two = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    all_layers: list[nn.Module] = []
    for part in (model.get_encoder(), model.get_decoder()) if two else (model.base_model,):
        lists = [list(module) for module in part.modules() if isinstance(module, nn.ModuleList)]
        layers = lists[0] if two and lists else max(lists, key=len, default=[])  # each of T5's holds a list of its own
        all_layers.extend(layers)
    return all_layers


def layer_count(config: Any) -> int:
    decoder = getattr(config, "num_decoder_layers", None) or getattr(config, "decoder_layers", 0)
    return config.num_hidden_layers + decoder * config.is_encoder_decoder


def depths(model: Any) -> dict[nn.Parameter, int]:
    """Give each parameter its depth: 0 for the embeddings and what is tied to them, N for layer N, and more for the
    head.
    """
    layers = blocks(model)
    by_parameter = dict.fromkeys(model.parameters(), len(layers) + 1)
    tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    for name, parameter in model.base_model.named_parameters():
        if "pooler" not in name:  # a final norm goes with the top layer
            by_parameter[parameter] = 0 if "embed" in name or parameter in tables else len(layers)
    for depth, block in enumerate(layers, 1):
        by_parameter |= dict.fromkeys(block.parameters(), depth)
    return by_parameter


def freeze(model: Any, layers: int) -> None:
    """Leave the embeddings and the lowest `layers` out of training."""
    for parameter, depth in depths(model).items():
        if depth <= layers:
            parameter.requires_grad_(False)


def reinitialise(model: Any, layers: int) -> None:
    """Give the top `layers` the weights of an untrained model, and any pooler that is trained with them."""
    untrained, pooler = type(model)(model.config), getattr(model.base_model, "pooler", None)
    parts = list(zip(blocks(model), blocks(untrained), strict=True))[-layers:]
    if pooler is not None and all(tensor.requires_grad for tensor in pooler.parameters()):
        parts.append((model.base_model.pooler, untrained.base_model.pooler))
    for part, new in parts:
        part.load_state_dict(new.state_dict())


def recompute_in_backward(model: Any) -> None:
    """Turn on gradient checkpointing.

    transformers' own switch has changed its name within the versions that we allow.
    """

    def run(forward: Any, *arguments: Any, **keywords: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*arguments, **keywords)
        return checkpoint(forward, *arguments, use_reentrant=False, **keywords)

    for block in blocks(model):
        block.forward = partial(run, block.forward)
