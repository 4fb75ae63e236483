"""Starting processes, and what they exchange."""
