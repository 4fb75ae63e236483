"""Continued pretraining, fine-tuning and layer-wise features for BERT-style encoders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tlkit.errors import TlkitError
from tlkit.version import __version__

if TYPE_CHECKING:
    from tlkit import tasks
    from tlkit.engine.callbacks import Event
    from tlkit.features.store import open_features
    from tlkit.jobs.run import recipes, run
    from tlkit.reports.results import Run
    from tlkit.signatures.ablate import ablate
    from tlkit.signatures.adapt import adapt
    from tlkit.signatures.attention import attention
    from tlkit.signatures.check import check
    from tlkit.signatures.compare import compare
    from tlkit.signatures.demo import demo
    from tlkit.signatures.embedder import Embedder
    from tlkit.signatures.evaluate import evaluate
    from tlkit.signatures.export import export
    from tlkit.signatures.extract import extract
    from tlkit.signatures.find import find
    from tlkit.signatures.finetune import finetune
    from tlkit.signatures.glue import glue
    from tlkit.signatures.load import load
    from tlkit.signatures.predict import predict
    from tlkit.signatures.pretrain import pretrain
    from tlkit.signatures.probe import probe
    from tlkit.signatures.search import search
    from tlkit.signatures.select import select
    from tlkit.signatures.serve import serve
    from tlkit.tasks.base.task import Task

__all__ = [
    "Embedder",
    "Event",
    "Run",
    "Task",
    "TlkitError",
    "__version__",
    "ablate",
    "adapt",
    "attention",
    "check",
    "compare",
    "demo",
    "evaluate",
    "export",
    "extract",
    "find",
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
    "select",
    "serve",
    "tasks",
]

# Imported on first use, because torch and transformers take seconds to load.
_HOMES = {
    **{name: f"jobs.{name}" for name in ("ablate", "attention", "check", "demo", "export", "finetune")},
    **{name: f"jobs.{name}" for name in ("find", "load", "pretrain", "run", "search")},
    **{name: f"jobs.{name}.command" for name in ("adapt", "evaluate", "extract", "glue", "predict", "probe", "serve")},
    **{name: f"jobs.{name}.command" for name in ("compare", "select")},
    "Embedder": "features.embedder",
    "Event": "engine.callbacks",
    "Run": "reports.results",
    "Task": "tasks.base.task",
    "open_features": "features.store",
    "recipes": "jobs.run",
}


def __getattr__(name: str) -> Any:
    if name == "tasks":
        return import_module("tlkit.tasks")
    if name not in _HOMES:
        raise AttributeError(f"module 'tlkit' has no attribute {name!r}")
    return getattr(import_module(f"tlkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
