"""What a run records, and the card made from it."""
