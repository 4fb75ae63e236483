"""Training a language model's head against a sample of the vocabulary (Jean et al. 2015).

In a small model, the product with the whole vocabulary and its softmax cost more than all the layers.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

CANDIDATES = 4096
EVEN_SHARE = 0.15  # of the weight by which candidates are drawn; the rest follows their counts in the corpus
# The heads of these end in one linear layer with a bias, and nothing follows it.
FAMILIES = ("bert", "roberta", "xlm-roberta", "distilbert", "electra")
LEAST_SHARE = 0.25  # of the layers' arithmetic; an output layer that costs less is not worth sampling


def suits(config: Any) -> bool:
    is_stock = type(config).__module__.startswith("transformers.models.")
    return is_stock and config.model_type in FAMILIES and config.vocab_size > 2 * CANDIDATES


def is_costly(config: Any, mask_rate: float) -> bool:
    return mask_rate * config.vocab_size > LEAST_SHARE * 12 * config.hidden_size * config.num_hidden_layers


def inclusion_probabilities(counts: np.ndarray, size: int) -> np.ndarray:
    """Return each token's chance of being among `size` candidates. The most frequent ones always are."""
    weights = (1 - EVEN_SHARE) * counts / counts.sum() + EVEN_SHARE / len(counts)
    descending = np.sort(weights)[::-1]
    scales = (size - np.arange(size)) / descending[::-1].cumsum()[::-1][:size]  # if so many tokens are certain
    return np.minimum(weights * scales[np.argmax(descending[:size] * scales <= 1 + 1e-9)], 1)


class SampledSoftmax:
    """While the model trains, its last layer gives its input unchanged, and `loss` does that layer's work."""

    def __init__(self, model: Any, counts: np.ndarray, size: int | None = None) -> None:
        self.layer = layer = model.get_output_embeddings()
        size = size or CANDIDATES
        layer.forward = lambda states: states if layer.training else type(layer).forward(layer, states)
        chances = inclusion_probabilities(np.pad(counts, (0, len(layer.weight) - len(counts))), size)
        self._log_chances = layer.weight.new_tensor(np.log(chances))
        self._ends, self._marks = layer.weight.new_tensor(chances.cumsum()), layer.weight.new_tensor(np.arange(size))

    def loss(self, states: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return the cross entropy, with an unbiased estimate for the sum over the tokens that are not the target."""
        marks = self._marks + torch.rand((), device=states.device)  # systematic sampling, which draws none twice
        drawn = torch.searchsorted(self._ends, marks, right=True).clamp(max=len(self._ends) - 1)
        rows, sizes, states = torch.cat([drawn, targets]), [len(drawn), len(targets)], states.float()
        weights, own_weights = nn.functional.embedding(rows, self.layer.weight).split(sizes)
        biases, own_biases = self.layer.bias.index_select(0, rows).split(sizes)
        others = torch.addmm(biases - self._log_chances[drawn], states, weights.T)
        others = others.masked_fill_(drawn == targets[:, None], -torch.inf).logsumexp(1)
        return nn.functional.softplus(others - (states * own_weights).sum(1) - own_biases)
