"""Loading, saving and running checkpoints."""
