"""Networks that give the next token's logits: decoders such as GPT-2, and encoder-decoders such as T5."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers.modeling_outputs import BaseModelOutput

from tlkit.data.windows import Window
from tlkit.models.batch import Batch
from tlkit.models.network import Network


class DecoderNetwork(Network):
    def forward(self, batch: Batch) -> torch.Tensor:
        return self._at_picks(batch, input_ids=batch["input_ids"], attention_mask=batch["attention_mask"])

    def _at_picks(self, batch: Batch, **inputs: Any) -> torch.Tensor:
        """The output layer is the costliest, so padding and prompts are kept from it."""

        def keep_picks(module: Any, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
            return arguments[0].flatten(0, 1).index_select(0, batch["picks"])[:, None]

        with self._hooked, self.model.get_output_embeddings().register_forward_pre_hook(keep_picks):
            return self.model(**inputs, use_cache=False).logits.flatten(1)


def with_target(source: np.ndarray, target: np.ndarray, truncated: bool = False) -> Window:
    """The target follows the source in `ids`, so that its tokens count towards the size of a pass."""
    return Window(np.concatenate([source, target]), np.arange(len(target)), target, truncated=truncated)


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
            shifted = [replace(x, ids=np.concatenate([start, x.ids[-len(x.picks) :][:-1]])) for x in windows]
            decoder = super().collate(shifted)
            batch.tensors.update(decoder_input_ids=decoder["input_ids"], picks=decoder["picks"])
            batch.tensors["targets"] = decoder["targets"]
        return batch

    def _encoded(self, batch: Batch) -> dict[str, Any]:
        """As the model's keywords, with a row for each window."""
        mask, rows = batch["attention_mask"], batch["sources"]
        states = self.model.get_encoder()(input_ids=batch["input_ids"], attention_mask=mask).last_hidden_state
        outputs = BaseModelOutput(last_hidden_state=states.index_select(0, rows))
        return {"encoder_outputs": outputs, "attention_mask": mask[rows]}

    def forward(self, batch: Batch) -> torch.Tensor:
        # Padding comes last, where a decoder does not look, so it needs no mask.
        return self._at_picks(batch, decoder_input_ids=batch["decoder_input_ids"], **self._encoded(batch))

    def generate(self, batch: Batch, **options: Any) -> list[np.ndarray]:
        """The tokens of each output, up to and with the one that ends it."""
        with self._hooked:
            rows = self.model.generate(**self._encoded(batch), do_sample=False, **options)[:, 1:].cpu().numpy()
        ends = np.isin(rows, self.model.generation_config.eos_token_id)
        return [row[: end.argmax() + 1] if end.any() else row for row, end in zip(rows, ends, strict=True)]
