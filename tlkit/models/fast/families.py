"""What the fast path must know of each family of models: where its layers are, and how to run them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from transformers.modeling_outputs import BaseModelOutput, BaseModelOutputWithPastAndCrossAttentions

from tlkit.models.batch import Batch
from tlkit.models.fast.block import Block


def selected(states: torch.Tensor, batch: Batch) -> torch.Tensor:
    return states.index_select(1, batch["positions"])


def every_token(batch: Batch) -> Batch:
    ids = batch["input_ids"]
    return replace(batch, tensors=batch.tensors | {"positions": torch.arange(len(ids), device=ids.device)})


class Bert:
    """Takes over a model's stack of layers, so that its head gets only the selected positions.

    Each position leaves as a sequence of one token, which every head takes: (positions, 1, width).
    """

    offsets_positions = False  # whether positions start after the padding id
    fuses_gelu = True  # whether the activation follows the whole of a linear layer's output

    def __init__(self, model: Any, pools: bool) -> None:
        self.model, self.base, self.pools = model, model.base_model, pools
        self.stack, self.run = self._stack()
        self.blocks: list[Any] = list(self._layers())
        self._whole: list[Block | None] = [None] * len(self.blocks)

    def for_training(self) -> None:
        """Find the layers that a CPU can train as a whole."""
        self._whole = list(map(Block.of, self.blocks))

    def _stack(self) -> tuple[nn.Module, Callable[..., Any]]:
        """Return the module that runs the layers, and what takes the place of its `forward`."""
        return self.base.encoder, self._run_stack

    def _layers(self) -> nn.ModuleList:
        for block in self.base.encoder.layer:
            block.attention.self.register_forward_pre_hook(_cast_once)
        return self.base.encoder.layer

    def _run_stack(self, hidden_states: torch.Tensor, *unused: Any, packed: Batch, **others: Any) -> Any:
        (top,) = self.states(hidden_states, packed, [len(self.blocks)])
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=top[:, None])

    def embedded(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.base.embeddings(**inputs)

    def head_inputs(self, batch: Batch) -> dict[str, torch.Tensor]:
        """Return what the model's head needs beside the tokens."""
        return {}

    def states(self, hidden: torch.Tensor, batch: Batch, layers: list[int]) -> list[torch.Tensor]:
        """Return the selected rows of each of `layers`, which ascend. Nothing above the last is computed."""
        kept, options = [selected(hidden, batch)] if layers[0] == 0 else [], self._block_options(hidden, batch)
        is_training = hidden.is_cpu and torch.is_grad_enabled() and batch.layer_sum is None
        for number, (block, own) in enumerate(zip(self.blocks[: layers[-1]], options, strict=False), 1):
            if is_training and (whole := self._whole[number - 1]) and whole.is_trained:
                hidden = whole(hidden, batch, batch["positions"] if number == layers[-1] else None)
                if number == layers[-1]:
                    kept.append(hidden)
                    break
            elif number < layers[-1]:
                hidden = block(hidden, **own)
            elif batch.layer_sum is None:
                kept.append(self._top(block, hidden, batch, own))
                break
            else:
                hidden = self._top(block, hidden, every_token(batch), own)
            kept += [selected(hidden, batch)] if number in layers else []
            if batch.layer_sum is not None:
                batch.layer_sum.add_(nn.functional.normalize(hidden[0].float(), dim=-1))
        return [states.squeeze(0) for states in kept]

    def _block_options(self, hidden: torch.Tensor, batch: Batch) -> Iterator[dict[str, Any]]:
        return ({"packed": batch} for _ in self.blocks)

    def _top(self, block: Any, hidden: torch.Tensor, batch: Batch, options: dict[str, Any]) -> torch.Tensor:
        """After attention no token reads another, so three quarters of the last block is for the positions alone."""
        context = block.attention.self(hidden, **options)[0]
        return block.feed_forward_chunk(block.attention.output(selected(context, batch), selected(hidden, batch)))


class Roberta(Bert):
    offsets_positions = True


class DistilBert(Bert):
    def _stack(self) -> tuple[nn.Module, Callable[..., Any]]:
        return self.base.transformer, self._run_stack

    def _layers(self) -> nn.ModuleList:
        for block in self.base.transformer.layer:
            block.attention.register_forward_pre_hook(_cast_once)
        return self.base.transformer.layer

    def _top(self, block: Any, hidden: torch.Tensor, batch: Batch, options: dict[str, Any]) -> torch.Tensor:
        return selected(block(hidden, **options), batch)


class ModernBert(Bert):
    """It has rotary positions, norms before each part and after the last layer, and heads that may pool by the mean."""

    fuses_gelu = False

    def _stack(self) -> tuple[nn.Module, Callable[..., Any]]:
        return self.base, self._run_model

    def _layers(self) -> nn.ModuleList:
        return self.base.layers

    def _run_model(self, input_ids: torch.Tensor, *unused: Any, packed: Batch, **others: Any) -> Any:
        hidden, depth = self.base.embeddings(input_ids), [len(self.blocks)]
        if not self.pools or self.model.config.classifier_pooling != "mean":
            return BaseModelOutput(last_hidden_state=self.states(hidden, packed, depth)[0][:, None])
        tokens, bounds = torch.arange(hidden.shape[1], device=hidden.device), packed["bounds"].long()
        (top,) = self.states(hidden, every_token(packed), depth)
        windows = torch.searchsorted(bounds, tokens, right=True) - 1
        means = (
            top.new_zeros(len(bounds) - 1, top.shape[1]).index_add(0, windows, top) / bounds.diff().clamp(1)[:, None]
        )
        return BaseModelOutput(last_hidden_state=means[windows[packed["positions"]], None])

    def embedded(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.base.embeddings(inputs["input_ids"])

    def head_inputs(self, batch: Batch) -> dict[str, torch.Tensor]:
        return {"attention_mask": torch.ones_like(batch["positions"])[:, None]}

    def _block_options(self, hidden: torch.Tensor, batch: Batch) -> Iterator[dict[str, Any]]:
        kinds = {block.attention_type for block in self.blocks}
        angles = {kind: self.base.rotary_emb(hidden, batch["position_ids"][None], kind) for kind in kinds}
        return ({"packed": batch, "position_embeddings": angles[block.attention_type]} for block in self.blocks)

    def _top(self, block: Any, hidden: torch.Tensor, batch: Batch, options: dict[str, Any]) -> torch.Tensor:
        hidden = selected(hidden + block.attn(block.attn_norm(hidden), **options)[0], batch)
        hidden = hidden + block.mlp(block.mlp_norm(hidden))
        return self.base.final_norm(hidden) if block is self.blocks[-1] else hidden


FAMILIES = {
    "bert": Bert,
    "roberta": Roberta,
    "xlm-roberta": Roberta,
    "distilbert": DistilBert,
    "modernbert": ModernBert,
}


def _cast_once(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    """Autocast would cast, and keep, a copy for each of query, key and value."""
    kind = inputs[0].device.type
    return (inputs[0].to(torch.get_autocast_dtype(kind)), *inputs[1:]) if torch.is_autocast_enabled(kind) else inputs
