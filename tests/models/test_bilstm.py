import numpy as np
import pytest
import torch

from tests import parts
from tlkit.models import bilstm


@pytest.mark.parametrize("run", [bilstm._on_cpu, bilstm._stock])
@pytest.mark.parametrize("seed", range(4))
def test_sentences_together_are_as_each_alone_in_pytorchs_lstm(run, seed):
    torch.manual_seed(seed)
    lengths = np.random.default_rng(seed).integers(1, 12, 1 + 5 * seed).tolist()
    layer, rows, weights = torch.nn.LSTM(6, 4, bidirectional=True), torch.randn(sum(lengths), 6), torch.randn(8)
    rows.requires_grad_()
    results = []
    for outputs in (run(layer, rows, lengths), torch.cat([layer(x)[0] for x in rows.split(lengths)])):
        (outputs @ weights).square().sum().backward()
        results.append((outputs.detach(), parts.gradient(layer), rows.grad))
        layer.zero_grad()
        rows.grad = None
    assert all(parts.distance(found, expected) < 1e-5 for found, expected in zip(*results, strict=True))
