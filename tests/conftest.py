import functools
import gc
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import tlkit
from tests import tiny
from tlkit.engine import devices
from tlkit.reports import curves
from tlkit.reports import plots as plots_module
from tlkit.reports.plots import draw_probes
from tlkit.training import finetuning
from tlkit.training.more_labels import curve_of

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # faster for models this small
gc.set_threshold(50_000)


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each training run collects garbage, which is quick once the objects of the loaded libraries are left out."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def auto_is_cpu_and_fp32():
    """So that tests give the same numbers on any machine. Those for a GPU or bf16 name it."""
    device, native = devices.choose_device, devices.has_native_bf16
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "choose_device", lambda name: device("cpu" if name == "auto" else name))
        patch.setattr(devices, "has_native_bf16", lambda chosen: chosen.type != "cpu" and native(chosen))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TLKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")  # Threads cost more than they save on tiny weights.
        yield


@pytest.fixture(scope="session", autouse=True)
def _undrawn():
    """Plots and the learning curve take longer than a tiny run, so a test that wants them asks for `plots`."""
    drawn = {name: getattr(curves, name) for name in ("training_curves", "comparison_plot", "label_curve")}
    with pytest.MonkeyPatch.context() as patch:
        for name in drawn:
            patch.setattr(curves, name, lambda *_: ("data:,", "No plot"))
        patch.setattr(plots_module, "draw_probes", lambda path, table: path.touch())
        patch.setattr(finetuning, "curve_of", lambda *_: {})
        yield drawn


@pytest.fixture
def plots(_undrawn, monkeypatch):
    for name, draw in _undrawn.items():
        monkeypatch.setattr(curves, name, draw)
    monkeypatch.setattr(plots_module, "draw_probes", draw_probes)
    monkeypatch.setattr(finetuning, "curve_of", curve_of)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """`model(family, ...)` is the folder of a tiny checkpoint, made once."""

    @functools.cache
    def make(family="bert", auto="AutoModelForMaskedLM", labels=None, **changes):
        return tiny.save_model(tmp_path_factory.mktemp(family), family, auto, labels, **changes)

    return make


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """Its weights are small, so that a text's vector is about the mean of its words' and those mean something."""
    folder = tmp_path_factory.mktemp("embedder")
    return tiny.as_embedder(tiny.save_model(folder, "bert", "AutoModel", initializer_range=0.02, num_hidden_layers=1))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def tagger(model, tmp_path_factory):
    data = {"train": tiny.tagged(160, longest=20), "dev": tiny.tagged(20, seed=1)}
    out = tmp_path_factory.mktemp("tagger")
    return tlkit.finetune("ner", model=model(), **data, out=out, max_length=16, learning_rate=5e-3, epochs=6)


@pytest.fixture(scope="session")
def classifier(model, tmp_path_factory):
    data = {"train": tiny.reviews(160), "dev": tiny.reviews(20, seed=1)}
    out = tmp_path_factory.mktemp("classifier")
    return tlkit.finetune("classify", model=model(), **data, out=out, learning_rate=3e-3, epochs=5, best_by="accuracy")
