"""What a task and its data ask of the model that training starts from."""

from typing import Any, TypeVar

from tlkit.config.settings import AUTO, ModelSettings
from tlkit.config.training import TrainSettings
from tlkit.data.class_names import read_class_names
from tlkit.data.examples import Split
from tlkit.data.text.language import split_sample
from tlkit.engine.model_choice import ENCODER, Need, with_model
from tlkit.tasks.base.task import Task
from tlkit.training.unlabelled.text import unlabelled_text

S = TypeVar("S", bound=ModelSettings)


def with_model_and_classes(
    settings: S, task_class: type[Task], splits: dict[str, Split], need: Need | None = None
) -> S:
    """Return the settings with the model chosen, and with the classes of --labels spelled out."""
    if given := getattr(settings, "labels", None):
        settings = settings.model_copy(update={"labels": read_class_names(given, getattr(settings, "encoding", ""))})
    if settings.model != AUTO:
        return settings
    return with_model(settings, need or _need(settings, task_class, splits), sample_texts(settings, task_class, splits))


def _need(settings: Any, task_class: type[Task], splits: dict[str, Split]) -> Need:
    if getattr(settings, "teacher", None) or getattr(settings, "static", False):
        return Need("student")
    # A probe is trained as few-shot training starts.
    flags = dict(settings) if isinstance(settings, TrainSettings) else {"few_shot": None}
    if not task_class.training.is_few_shot(flags, train := splits["train"]):
        return ENCODER
    return Need("embedder", len(train.class_names or task_class.label_space.places(train)))


def sample_texts(settings: Any, task_class: type[Task], splits: dict[str, Split]) -> list[str]:
    """Return some of the texts that the model will be trained on, by which to tell their language."""
    pool: Any = unlabelled_text(settings, task_class.label_kind, splits["train"])
    given = [split for name, split in splits.items() if name != "train" or split.has_labelled_rows]
    sources = [*given[:1], *[pool] * (pool is not None)] or [splits["train"]]
    return [text for split in sources for text in split_sample(split)]
