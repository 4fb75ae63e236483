"""The heads that a task can name, and how a network runs each on the padded path and on the packed one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from tlkit.errors import TlkitError, listing, quoted
from tlkit.models.batch import Batch
from tlkit.models.heads.head import Head, HeadedModel
from tlkit.models.heads.pairs import PairHead
from tlkit.models.heads.spans import SpanHead
from tlkit.models.stored import HeadSpec

Inputs = dict[str, Any]
ENCODER, DECODER, ENCODER_DECODER = "an encoder", "a decoder", "an encoder-decoder"


def selected(states: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the rows of the batch's positions, from (windows, tokens, ...)."""
    return states.flatten(0, 1).index_select(0, batch["positions"])


@dataclass(frozen=True)
class Wrapped:
    """One of transformers' heads, which stays inside its model so that the folder is an ordinary one."""

    auto_class: str
    suits: tuple[str, ...] = (ENCODER,)
    peft_task: str | None = None
    has_output_layer: bool = True
    pools: bool = False  # whether it gives one row for a window

    def inputs(self, inputs: Inputs) -> Inputs:
        return inputs

    def logits(self, output: Any) -> torch.Tensor:
        return output.logits

    def padded(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        logits = self.logits(network.model(**self.inputs(inputs)))
        return logits if self.pools else selected(logits, batch)

    def packed(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        """The layers hand the head each position as a sequence of one token."""
        output = network.model(**self.inputs(inputs), **network.family.head_inputs(batch), packed=batch)
        return self.logits(output).flatten(1)


class Answers(Wrapped):
    def logits(self, output: Any) -> torch.Tensor:
        return torch.stack([output.start_logits, output.end_logits], dim=2)


class Choices(Wrapped):
    def inputs(self, inputs: Inputs) -> Inputs:
        """Make each row a question with one choice."""
        names = inputs.keys() & {"input_ids", "attention_mask", "token_type_ids"}
        return inputs | {name: inputs[name][:, None] for name in names}


class MaskedTokens(Wrapped):
    def narrow(self, encoder: Any, output: Any, batch: Batch) -> None:
        output.last_hidden_state = selected(output.last_hidden_state, batch)[:, None]

    def padded(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        """This head is as costly as several layers, so it gets the selected positions alone."""
        encoder = network.model.base_model
        with network.hooked, encoder.register_forward_hook(lambda _, __, output: self.narrow(encoder, output, batch)):
            return self.logits(network.model(**inputs)).flatten(1)


class MaskedTokensAndPairs(MaskedTokens):
    def narrow(self, encoder: Any, output: Any, batch: Batch) -> None:
        super().narrow(encoder, output, batch)
        output.pooler_output = encoder.pooler(output.last_hidden_state)

    def logits(self, output: Any) -> torch.Tensor:
        return torch.cat([output.prediction_logits.flatten(1), output.seq_relationship_logits], dim=1)


class HiddenStates(Wrapped):
    """No head: the outputs are (positions, layers, width)."""

    def padded(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        states = network.model(**inputs, output_hidden_states=True).hidden_states
        return torch.stack([selected(states[layer], batch).float() for layer in network.layers], dim=1)

    def packed(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        return torch.stack(network.family.states(network.family.embedded(inputs), batch, network.layers), dim=1)


class OnEncoder(Wrapped):
    """Runs any `Head`."""

    def padded(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        head, mask = network.model.head, inputs["attention_mask"].bool()
        states = network.model.base_model(**inputs).last_hidden_state
        with _in_fp32(states):
            if head.reads == "positions":
                return head(selected(states, batch).float())
            outputs = head(states.float() * mask[..., None], mask)
        return (
            _of_windows(outputs, batch["positions"] // mask.shape[1]) if outputs.ndim == 2 else selected(outputs, batch)
        )

    def packed(self, network: Any, inputs: Inputs, batch: Batch) -> torch.Tensor:
        head, family, positions = network.model.head, network.family, batch["positions"]
        hidden = family.embedded(inputs)
        wanted = positions if head.reads == "positions" else torch.arange(hidden.shape[1], device=hidden.device)
        (top,) = family.states(hidden, replace(batch, tensors=batch.tensors | {"positions": wanted}), [network.depth])
        with _in_fp32(top):
            if head.reads == "positions":
                return head(top.float())
            bounds = batch["bounds"].long()
            windows = torch.searchsorted(bounds, positions, right=True) - 1
            count = int(windows.max()) + 1 if len(windows) else 1  # The last window may only fill the batch up.
            lengths = bounds.diff()[:count]
            mask = torch.arange(max(batch.lengths[:count]), device=top.device) < lengths[:, None]
            states = top.new_zeros(*mask.shape, top.shape[1], dtype=torch.float32)
            outputs = head(states.masked_scatter(mask[..., None], top.float()), mask)
        return _of_windows(outputs, windows) if outputs.ndim == 2 else outputs[windows, positions - bounds[windows]]


def _of_windows(outputs: torch.Tensor, windows: torch.Tensor) -> torch.Tensor:
    if len(windows) > len(outputs):
        raise TlkitError("This task reads several tokens of a window, so its head should return a row for each token.")
    return outputs[windows]


@contextmanager
def _in_fp32(states: torch.Tensor) -> Iterator[None]:
    with torch.autocast(states.device.type, enabled=False):
        yield


WRAPPED = {
    "sequence": Wrapped("AutoModelForSequenceClassification", (ENCODER, DECODER), "SEQ_CLS", pools=True),
    "token": Wrapped("AutoModelForTokenClassification", (ENCODER, DECODER), "TOKEN_CLS"),
    "span": Answers("AutoModelForQuestionAnswering", peft_task="QUESTION_ANS"),
    "multiple_choice": Choices("AutoModelForMultipleChoice", pools=True),
    "masked_lm": MaskedTokens("AutoModelForMaskedLM", has_output_layer=False),
    "pretraining": MaskedTokensAndPairs("AutoModelForPreTraining", has_output_layer=False),
    # These two have networks of their own, in `language.py`.
    "causal_lm": Wrapped("AutoModelForCausalLM", (DECODER,), "CAUSAL_LM", has_output_layer=False),
    "seq2seq_lm": Wrapped("AutoModelForSeq2SeqLM", (ENCODER_DECODER,), "SEQ_2_SEQ_LM", has_output_layer=False),
    "none": HiddenStates("AutoModel", (ENCODER, DECODER), has_output_layer=False),
}
MODULE_HEADS: dict[str, type[Head]] = {"entity_spans": SpanHead, "entity_pairs": PairHead}
ON_ENCODER = OnEncoder("AutoModel", (ENCODER, DECODER), has_output_layer=False)


def module_head(head: HeadSpec) -> type[Head] | None:
    """Return the class of a head that is not one of transformers'."""
    if isinstance(head, type) and issubclass(head, Head):
        return head
    if head not in WRAPPED and head not in MODULE_HEADS:
        raise TlkitError(
            f"A head is a subclass of Head or one of {listing(WRAPPED | MODULE_HEADS)}, not {quoted(head)}."
        )
    return MODULE_HEADS.get(str(head))


def runner(head: HeadSpec, model: Any = None) -> Wrapped:
    """Return what runs a head. A `model` that was loaded for it may have brought a `Head` in its place."""
    return ON_ENCODER if isinstance(model, HeadedModel) or module_head(head) else WRAPPED[str(head)]
