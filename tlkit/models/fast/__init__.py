"""The path without padding, and its kernels."""
