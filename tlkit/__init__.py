"""Continued pretraining, fine-tuning and layer-wise features for BERT-style encoders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tlkit.errors import TlkitError
from tlkit.version import __version__

if TYPE_CHECKING:
    from tlkit.features.store import open_features
    from tlkit.jobs.adapt import adapt
    from tlkit.jobs.attention import attention
    from tlkit.jobs.check import check
    from tlkit.jobs.compare import compare
    from tlkit.jobs.demo import demo
    from tlkit.jobs.evaluate.command import evaluate
    from tlkit.jobs.export import export
    from tlkit.jobs.extract.command import extract
    from tlkit.jobs.extract.embedder import Embedder
    from tlkit.jobs.finetune import finetune
    from tlkit.jobs.glue.command import glue
    from tlkit.jobs.predict.command import predict
    from tlkit.jobs.predict.predictor import load
    from tlkit.jobs.pretrain import pretrain
    from tlkit.jobs.probe.command import probe
    from tlkit.jobs.run import recipes, run
    from tlkit.jobs.search import search

__all__ = [
    "Embedder",
    "TlkitError",
    "__version__",
    "adapt",
    "attention",
    "check",
    "compare",
    "demo",
    "evaluate",
    "export",
    "extract",
    "finetune",
    "glue",
    "load",
    "open_features",
    "predict",
    "pretrain",
    "probe",
    "recipes",
    "run",
    "search",
]

# Imported on first use, because torch and transformers take seconds to load.
_HOMES = {
    **{name: f"jobs.{name}" for name in ("adapt", "attention", "check", "compare", "demo", "export", "finetune")},
    **{name: f"jobs.{name}" for name in ("pretrain", "run", "search")},
    **{name: f"jobs.{name}.command" for name in ("evaluate", "extract", "glue", "predict", "probe")},
    "Embedder": "jobs.extract.embedder",
    "load": "jobs.predict.predictor",
    "open_features": "features.store",
    "recipes": "jobs.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tlkit' has no attribute {name!r}")
    return getattr(import_module(f"tlkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
