"""Formats that have a word on each line, with its tags in columns."""
