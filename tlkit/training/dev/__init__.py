"""Dev in a run: where its rows come from, the pilots that score them, and what else is learned from them."""
