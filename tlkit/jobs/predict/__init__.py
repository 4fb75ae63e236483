"""`tlkit predict` and `tlkit.load`."""
