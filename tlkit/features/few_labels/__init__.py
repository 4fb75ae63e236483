"""What frozen vectors tell about data with few labels: which rows to label, and what more labels would add."""
