"""Choosing the settings of fine-tuning that the user left open, from the size of the model and of the data.

docs/reference/defaults.md states these rules, and benchmarks/regret.py measures what they cost against a search.
"""

import math
from typing import Any

from tlkit.config.fields import flag
from tlkit.config.training import CHOSEN
from tlkit.console import say
from tlkit.tasks.parts.training import Length
from tlkit.training.setup import TrainingSetup
from tlkit.training.sizes import learning_rate, smallness

EPOCHS, MOST_EPOCHS, PATIENCE = 3, 20, 3
BASE_STEPS = 300  # the fewest for a model of base size; smaller ones learn less from each step
STEPS_IN_AN_EPOCH = 25  # Below this, the batch is halved.
LEAST_BATCH = 8
DEV_SCORES = 10
MOST_BRIEF_EPOCHS = 10
STATIC_RATE, STATIC_BATCH, STATIC_STEPS = 5e-3, 128, 1000
STEPS_FOR_LARGER_ONES = 100  # Self-labelled text that fills so many steps of twice the size gets those.


def with_defaults(settings: Any, setup: TrainingSetup) -> tuple[Any, list[str]]:
    """Return the settings with each that was left open filled in, and the names of those."""
    task, config = setup.task, setup.pretrained.config
    if not task.training.follows_model_size:
        return settings, []
    smaller = smallness(config.hidden_size, config.num_hidden_layers)
    values: dict[str, Any] = {"refit": bool(setup.pilots), **task.training.chosen_settings()}
    few_shot, factor = values.get("few_shot", False), task.training.rate_factor(has_pairs=setup.counts["train"].pairs)
    values["learning_rate"] = learning_rate(task.learning_rate * factor, smaller)
    if setup.pretrained.is_static:
        values |= _static_schedule(settings, len(setup.windows))
    elif settings.epochs or settings.max_steps:
        values |= {"epochs": EPOCHS, "patience": PATIENCE, "batch_size": task.training.usual_batch_size()}
    else:
        schedule, speed = _schedule(settings, setup, smaller, few_shot=few_shot)
        values |= schedule | {"learning_rate": learning_rate(task.learning_rate * factor * speed, smaller)}
    chosen = {name: x for name, x in values.items() if name in CHOSEN and x is not None}
    chosen = {name: x for name, x in chosen.items() if getattr(settings, name, True) is None}
    say_chosen({name: x for name, x in chosen.items() if name != "epochs" or not settings.max_steps})
    return settings.model_copy(update=chosen), list(chosen)


def say_chosen(chosen: dict[str, Any]) -> None:
    shown = {name: x for name, x in chosen.items() if x or name == "patience"}
    words = (flag(name) if x is True else f"{flag(name)} {x}" for name, x in shown.items())
    if shown:
        say(f"Chosen for this model and data: {' '.join(words)}")


def _static_schedule(settings: Any, windows: int) -> dict[str, Any]:
    batch_size = settings.batch_size or min(STATIC_BATCH, max(LEAST_BATCH, windows // STEPS_IN_AN_EPOCH))
    epochs = min(MOST_EPOCHS, max(EPOCHS, math.ceil(STATIC_STEPS * batch_size / windows)))
    return {"learning_rate": STATIC_RATE, "epochs": epochs, "batch_size": batch_size, "patience": 0}


def _schedule(settings: Any, setup: TrainingSetup, smaller: float, *, few_shot: bool) -> tuple[dict[str, Any], float]:
    """Return the settings of the schedule, and the factor of the learning rate that makes up for any shortening."""
    task, speed = setup.task, 1.0
    examples = task.training.size(setup.splits["train"]) or setup.counts["train"].examples
    windows, in_a_step = len(setup.data.windows(task)), task.examples_in_a_step
    is_self_labelled = bool(setup.self_training and setup.self_training.has_pool)
    in_a_step *= 2 if is_self_labelled and examples >= 2 * in_a_step * STEPS_FOR_LARGER_ONES else 1
    # A classifier whose head is fitted beforehand gains as much from fewer steps at a higher rate.
    is_brief = few_shot and task.label_kind.one_class and not is_self_labelled
    if is_wide := is_brief and not settings.batch_size and examples >= 2 * in_a_step * STEPS_IN_AN_EPOCH:
        in_a_step, speed = 2 * in_a_step, math.sqrt(2)
    while in_a_step > LEAST_BATCH and examples / in_a_step < STEPS_IN_AN_EPOCH:
        in_a_step //= 2
    batch_size = settings.batch_size or task.training.batch_size(examples, windows, in_a_step)
    per_epoch = math.ceil(windows / batch_size)
    length = Length(EPOCHS, BASE_STEPS * smaller**0.25)
    length = task.training.few_shot_length(is_self_labelled=is_self_labelled) if few_shot else length
    epochs = min(MOST_EPOCHS * length.more_epochs, max(length.least_epochs, math.ceil(length.least_steps / per_epoch)))
    if is_wide:
        epochs = EPOCHS
    elif is_brief and epochs > MOST_BRIEF_EPOCHS:
        epochs, speed = MOST_BRIEF_EPOCHS, (epochs / MOST_BRIEF_EPOCHS) ** 0.75
    eval_every = per_epoch * math.ceil(epochs / DEV_SCORES) if epochs > DEV_SCORES else None
    # Small data can stand at the majority class for several scores before it learns, so no run is stopped early.
    return {"epochs": epochs, "batch_size": batch_size, "eval_every": eval_every, "patience": 0}, speed
