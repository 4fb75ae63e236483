"""One class for each text or pair."""
