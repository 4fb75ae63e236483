"""Learning from text that nobody has labelled: with a teacher, or from the model's own guesses."""
