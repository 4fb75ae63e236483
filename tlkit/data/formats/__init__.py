"""Turning files into rows or sentences, and back."""
