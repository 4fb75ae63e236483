"""From settings and splits to a trained model and its run folder."""
