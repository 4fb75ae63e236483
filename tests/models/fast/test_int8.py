import numpy as np
import pytest
import torch
from torch import nn

import tlkit
from tests import tiny
from tlkit.models.fast import int8

pytestmark = pytest.mark.skipif(not int8.int8_works(), reason="needs an x86 CPU with AVX2")
SENTENCES = [row["tokens"] for row in tiny.tagged(12, longest=20)]


@torch.no_grad()
def test_a_column_of_outliers_does_not_drown_the_others():
    torch.manual_seed(0)
    layer, states = nn.Linear(64, 32), torch.randn(200, 64)
    states[:, 5] = 300 + 30 * states[:, 5]
    layer.weight[:, 5] /= 30
    expected = layer(states[100:])
    found = int8.Quantized(layer, int8.Quantizer(states[:100], [layer]))(states[100:])
    assert (found - expected).norm() < 0.03 * (expected - expected.mean(0)).norm()


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_vectors_are_near_those_of_fp32_and_do_not_depend_on_their_batch(model, family):
    exact, quick = (tlkit.Embedder(model(family), precision=name, layers="1,3") for name in ("fp32", "int8"))
    expected, found = (torch.from_numpy(np.concatenate(x.words(SENTENCES))) for x in (exact, quick))
    assert torch.cosine_similarity(found, expected).min() > 0.998 and not torch.equal(found, expected)
    np.testing.assert_allclose(np.concatenate([quick.words([x])[0] for x in SENTENCES]), found, atol=1e-5)


def test_taggers_and_probes_score_as_in_fp32(model, tagger, tmp_path):
    rows = tiny.tagged(20, seed=1)
    assert tlkit.evaluate(model=tagger, data=rows, precision="int8")["f1"] == tagger.metrics["dev"]["f1"]
    flags = {"train": tiny.tagged(60), "dev": rows, "features": "1", "control": "none", "solve": False, "epochs": 20}
    assert (
        tlkit.probe("ner", model=model(), **flags, precision="int8", learning_rate=0.05, out=tmp_path).metrics["dev"][
            "f1"
        ]
        > 0.9
    )


def test_training_and_the_ordinary_path_refuse_it(model, tmp_path):
    with pytest.raises(tlkit.TlkitError, match="frozen model"):
        tlkit.finetune("ner", model=model(), train=tiny.tagged(20), precision="int8", out=tmp_path)
    with pytest.raises(tlkit.TlkitError, match="does not take"):
        tlkit.Embedder(model("albert"), precision="int8")
