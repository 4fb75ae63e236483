"""How a model's size decides its learning rate."""

BASE_SIZE = 768 * 12  # width times depth of the models that tasks state their learning rates for
HIGHEST_RATE = 1e-3


def smallness(width: int, depth: int) -> float:
    """Return how many times smaller than a model of base size this one is."""
    return BASE_SIZE / (width * max(1, depth))


def learning_rate(at_base_size: float, smaller: float) -> float:
    return float(f"{min(HIGHEST_RATE, at_base_size * smaller**0.6):.2g}")
