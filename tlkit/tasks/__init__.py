"""What is particular to each task: encode, loss, decode, score. No loop."""
