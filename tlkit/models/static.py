"""A static model: a table of token vectors, whose mean stands for a text.

On disk it is transformers' EuroBERT with no layers, as that architecture adds no positions to its embeddings and can
pool by the mean. So transformers, sentence-transformers and the export take it as any other model.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

from tlkit.data.text.windows import Window
from tlkit.models.batch import Batch, as_batch, task_arrays
from tlkit.models.network import Network

# With the usual tiny number, the model's last norm would give all tokens the same length, and so the same weight.
NORM_EPSILON = 1.0
DROPOUT = 0.3
LONGEST = 8192  # tokens in a window


def static_config(tokenizer: Any, rows: int, width: int) -> Any:
    special = ("pad_token_id", "bos_token_id", "eos_token_id", "mask_token_id")
    return transformers.EuroBertConfig(
        vocab_size=rows,
        hidden_size=width,
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=LONGEST,
        head_dim=2,
        rms_norm_eps=NORM_EPSILON,
        classifier_pooling="mean",
        **{name: getattr(tokenizer, name) or 0 for name in special},
    )


class StaticNetwork(Network):
    """Runs a static model in fp32 with no padding, on any device."""

    pads = False
    _scales: torch.Tensor | None = None

    def collate(self, windows: Sequence[Window]) -> Batch:
        ids = [window.ids for window in windows]
        lengths = list(map(len, ids))
        starts = np.cumsum([0, *lengths[:-1]])
        arrays = {"input_ids": np.concatenate(ids, dtype=np.int64), "lengths": np.array(lengths)}
        return as_batch(arrays | task_arrays(windows, starts.tolist()), lengths, max(lengths))

    def forward(self, batch: Batch) -> torch.Tensor:
        model, ids = self.model, batch["input_ids"]
        with torch.autocast(ids.device.type, enabled=False):
            if not self.head.pools:
                return self._states(ids.index_select(0, batch["positions"]))[:, None]
            means = self._sums(ids, batch["lengths"]) / batch["lengths"][:, None]
            return model.classifier(model.activation(model.dense(nn.functional.dropout(means, DROPOUT, self.training))))

    def _states(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model.base_model.norm(self.model.base_model.embed_tokens(ids))

    def _sums(self, ids: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        base = self.model.base_model
        if self._scales is None:
            states, windows = self._states(ids), torch.repeat_interleave(lengths, output_size=len(ids))
            return states.new_zeros(len(lengths), states.shape[1]).index_add_(0, windows, states)
        starts, table = lengths.cumsum(0) - lengths, base.embed_tokens.weight
        sums = nn.functional.embedding_bag(ids, table, starts, mode="sum", per_sample_weights=self._scales[ids])
        return sums * base.norm.weight

    def for_inference(self, dtype: torch.dtype) -> None:
        """Work out once by how much the norm scales each token."""
        table = self.requires_grad_(False).model.base_model.embed_tokens.weight
        self._scales = (table.norm(dim=1).square() / table.shape[1] + self.model.config.rms_norm_eps).rsqrt()
