"""Settings and recipes. Nothing here loads torch or transformers."""
