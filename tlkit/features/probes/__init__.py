"""Probes, which are small heads on frozen features."""
