"""The training loop and the inference loop. Nothing here names a task."""
