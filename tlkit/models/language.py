"""Networks that give the next token's logits: decoders such as GPT-2, and encoder-decoders such as T5."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import StoppingCriteria, StoppingCriteriaList
from transformers.modeling_outputs import BaseModelOutput

from tlkit.data.text.windows import Window, with_target
from tlkit.models.batch import Batch
from tlkit.models.network import Network


class DecoderNetwork(Network):
    def forward(self, batch: Batch) -> torch.Tensor:
        return self._at_positions(batch, input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])

    def _at_positions(self, batch: Batch, **inputs: Any) -> torch.Tensor:
        """The output layer is the costliest, so padding and prompts are kept from it."""

        def keep_positions(module: Any, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
            return arguments[0].flatten(0, 1).index_select(0, batch["positions"])[:, None]

        with self.hooked, self.model.get_output_embeddings().register_forward_pre_hook(keep_positions):
            return self.model(**inputs, use_cache=False).logits.flatten(1)


class Seq2SeqNetwork(DecoderNetwork):
    """Windows come from `with_target`, or hold a source alone. A source that several share is encoded once."""

    def collate(self, windows: Sequence[Window]) -> Batch:
        sources = [x.ids if x.targets is None else x.ids[: -len(x.targets)] for x in windows]
        distinct = {source.astype(np.int32).tobytes(): source for source in sources}
        rows = {key: row for row, key in enumerate(distinct)}
        batch = super().collate([Window(source, source[:0]) for source in distinct.values()])
        batch.tensors["sources"] = torch.tensor([rows[source.astype(np.int32).tobytes()] for source in sources])
        if windows[0].targets is not None:
            start = [self.model.generation_config.decoder_start_token_id]
            shifted = [replace(x, ids=np.concatenate([start, x.ids[-len(x.positions) :][:-1]])) for x in windows]
            decoder = super().collate(shifted)
            batch.tensors.update(decoder_input_ids=decoder["input_ids"], positions=decoder["positions"])
            batch.tensors["targets"] = decoder["targets"]
        return batch

    def _encoded(self, batch: Batch) -> dict[str, Any]:
        """Encode each source once, and return the result as the model's keywords, with a row for each window."""
        mask, rows = batch["attention_mask"], batch["sources"]
        states = self.model.get_encoder()(input_ids=batch["input_ids"], attention_mask=mask).last_hidden_state
        outputs = BaseModelOutput(last_hidden_state=states.index_select(0, rows))
        return {"encoder_outputs": outputs, "attention_mask": mask[rows]}

    def forward(self, batch: Batch) -> torch.Tensor:
        # Padding comes last, where a decoder does not look, so it needs no mask.
        return self._at_positions(batch, decoder_input_ids=batch["decoder_input_ids"], **self._encoded(batch))

    def generate(self, batch: Batch, num_beams: int, **options: Any) -> list[tuple[np.ndarray, float]]:
        """Return each output's tokens, up to and with the one that ends it, and their mean log probability.

        `generate` could give those probabilities, but would keep every step's logits for it.
        """
        options |= {"num_beams": num_beams, "do_sample": False}
        if num_beams > 1:  # beams change places at each step, so the winners are scored in a pass of their own
            with self.hooked:
                outputs = self._ended(self.model.generate(**self._encoded(batch), **options))
            return list(zip(outputs, self._scores(batch, outputs), strict=True))
        chosen = _Chosen()
        with self.hooked, self.model.register_forward_hook(chosen.see_logits):
            rows = self.model.generate(
                **self._encoded(batch), stopping_criteria=StoppingCriteriaList([chosen]), **options
            )
        steps = torch.cat(chosen.log_probabilities, dim=1).cpu()
        return [(ids, own[: len(ids)].mean().item()) for ids, own in zip(self._ended(rows), steps, strict=True)]

    def _ended(self, generated: torch.Tensor) -> list[np.ndarray]:
        rows = generated[:, 1:].cpu().numpy()
        ends = np.isin(rows, self.model.generation_config.eos_token_id)
        return [row[: end.argmax() + 1] if end.any() else row for row, end in zip(rows, ends, strict=True)]

    def _scores(self, batch: Batch, outputs: list[np.ndarray]) -> list[float]:
        sources = sources_of(batch, len(outputs) // len(batch["sources"]))
        again = self.collate(list(map(with_target, sources, outputs))).to(batch["sources"].device)
        losses = torch.nn.functional.cross_entropy(self(again).float(), again["targets"], reduction="none").cpu()
        return [-own.mean().item() for own in losses.split(list(map(len, outputs)))]


def sources_of(batch: Batch, copies: int) -> list[np.ndarray]:
    """Return the ids of each window's source, that many times in a row."""
    ids, masks = (batch[name][batch["sources"]].cpu().numpy() for name in ("input_ids", "attention_mask"))
    return [row[mask > 0] for row, mask in zip(ids, masks, strict=True) for _ in range(copies)]


class _Chosen(StoppingCriteria):
    """Notes the model's own probability of each token that is chosen. It stops nothing."""

    def __init__(self) -> None:
        self.log_probabilities: list[torch.Tensor] = []

    def see_logits(self, module: Any, arguments: Any, output: Any) -> None:
        self._next = output.logits[:, -1].float().log_softmax(-1)

    def __call__(self, input_ids: torch.Tensor, scores: Any, **others: Any) -> Any:
        self.log_probabilities.append(self._next.gather(1, input_ids[:, -1:]))
        return input_ids.new_zeros(len(input_ids), dtype=torch.bool)
