"""Training a new language model head by itself, before the encoder is allowed to change."""

from dataclasses import replace

from tlkit.config.training import TrainSettings
from tlkit.console import quietly, say
from tlkit.engine.progress import Resumption
from tlkit.engine.training import train
from tlkit.engine.window_store import WindowStore
from tlkit.models.network import Network
from tlkit.training.setup import TrainingSetup

STEPS, LEARNING_RATE = 200, 2e-3
SHARE_OF_MINUTES = 0.2


def warm_up_head(
    network: Network,
    setup: TrainingSetup,
    store: WindowStore,
    settings: TrainSettings,
    *,
    is_done: bool,
) -> TrainSettings:
    """Train the weights that the checkpoint lacks, and return the settings with the time that is left.

    A random head would give a meaningless starting perplexity, and gradients that undo what the encoder knows.
    """
    trained = [tensor for tensor in network.model.parameters() if tensor.requires_grad]
    named = network.model.named_parameters(remove_duplicate=False)
    head = {tensor for name, tensor in named if name in setup.pretrained.new_weights and tensor.requires_grad}
    minutes = settings.max_minutes
    if head and not is_done:
        steps = min(STEPS, settings.max_steps or settings.epochs * -(-len(store) // settings.batch_size))
        say(f"The language model's head is new, so it is warmed up first, alone, for {steps:,} steps.")
        loop = TrainSettings.parse(
            settings.model_dump(include={"out", "seed", "batch_size", "micro_batch_size", "batch_tokens"})
            | {"max_steps": steps, "eval_every": steps, "learning_rate": LEARNING_RATE}
            | {"max_minutes": minutes and minutes * SHARE_OF_MINUTES}
        )
        for tensor in trained:
            tensor.requires_grad_(tensor in head)
        task, runtime = setup.task, replace(setup.runtime, shards=False)  # FSDP takes a model once.
        with quietly():
            train(network, task, store, loop, runtime, Resumption(), score=None, criterion=setup.criterion, dev_share=0)
        for tensor in trained:
            tensor.requires_grad_(True)
    return settings.model_copy(update={"max_minutes": minutes and minutes * (1 - SHARE_OF_MINUTES)})
