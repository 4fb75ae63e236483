"""Words, sentences, tokens and windows."""
