import pytest


def assert_holds(actual, stored, where=""):
    """Everything that was stored is there, and more may be."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"minutes", "seconds"}:
            assert_holds(actual[key], stored[key], f"{where}/{key}")
    elif isinstance(stored, list):
        for at, (one, other) in enumerate(zip(actual, stored, strict=True)):
            assert_holds(one, other, f"{where}/{at}")
    else:
        assert actual == (pytest.approx(stored, rel=1e-3, abs=1e-5) if isinstance(stored, float) else stored), where
