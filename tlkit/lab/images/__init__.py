"""Aligning images and sentences, and describing images (Karpathy and Fei-Fei 2015)."""
