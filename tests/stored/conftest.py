import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture
def expected(request, tmp_path, monkeypatch):
    """Unpack the module's ARCHIVE into the working folder, and return the results that were recorded in it."""
    with tarfile.open(Path(__file__).with_name(request.module.ARCHIVE)) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())
