"""One optimizer step: its plan, its loss, its passes and its update."""
