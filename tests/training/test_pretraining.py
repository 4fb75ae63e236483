"""The rules of docs/reference/pretraining.md."""

from types import SimpleNamespace

import pytest

from tlkit.tasks.language_models.settings import PretrainSettings
from tlkit.training.pretraining import open_settings

BASE, SIX_LAYERS, TWO_LAYERS = (768, 12), (384, 6), (128, 2)


class Store(list):
    tokens = property(lambda self: 100 * len(self))


def chosen(shape, tokens, **flags):
    """For a corpus of so many tokens, in blocks of 100."""
    config = SimpleNamespace(hidden_size=shape[0], num_hidden_layers=shape[1])
    task = SimpleNamespace(tokens=SimpleNamespace(max_length=256), choose_settings=lambda data, repeats: {})
    setup = SimpleNamespace(
        task=task,
        windows=(windows := Store([None] * (tokens // 100))),
        data=SimpleNamespace(windows=lambda _: windows),
        pretrained=SimpleNamespace(config=config, is_decoder=False),
        counts={"train": SimpleNamespace(examples=9), "dev": SimpleNamespace(examples=1)},
    )
    return open_settings(PretrainSettings.parse({"train": "text", "out": ".", **flags}), setup)


@pytest.mark.parametrize(
    ("shape", "tokens", "rate", "epochs", "batch_size", "start_share"),
    [
        (BASE, 10_000, 5e-5, 40, 10, 0.4),
        (BASE, 500_000, 5e-5, 2, 10, 0),
        (BASE, 40_000_000, 5e-5, 1, 100, 0),
        (SIX_LAYERS, 500_000, 2e-4, 4, 10, 0.4),
        (TWO_LAYERS, 6_000_000, 4.3e-4, 1, 15, 0),
        (TWO_LAYERS, 500_000, 1.8e-3, 12, 15, 0.4),
    ],
)
def test_the_defaults_follow_the_model_and_the_corpus(shape, tokens, rate, epochs, batch_size, start_share):
    values = chosen(shape, tokens)
    del values["eval_every"]
    assert values == {"learning_rate": rate, "epochs": epochs, "batch_size": batch_size, "start_share": start_share}


def test_a_given_setting_is_left_alone():
    assert chosen(BASE, 10_000, epochs=2, learning_rate=1e-3) == {"batch_size": 16, "start_share": 0}
    assert "epochs" not in chosen(BASE, 10_000, max_tokens=5000)
