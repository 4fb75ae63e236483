"""The task `relations`."""
