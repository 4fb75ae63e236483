"""Links that work on GitHub work on the site, and its build fails on those that don't."""

import json
import re
import subprocess
import sys

import pytest

from tools.stage_site import ROOT, stage

CELLS = [("markdown", "# Jobs\n\n[Home](../README.md)"), ("code", "import tlkit")]
FILES = {
    "README.md": "# Home\n\n[card](cards/a/README.md) [notebook](examples/a.ipynb) [page](docs/a.md#lora--more)\n",
    "docs/a.md": "# A\n\n## LoRA & more\n\n[recipe](../recipes/a.yaml) `[code](../recipes/a.yaml)`\n",
    "cards/a/README.md": "---\ntags: [tlkit]\n---\n\n# Card\n\n![Curves](curves.png)\n",
    "cards/a/curves.png": "",
    "cards/unlinked/README.md": "# Unlinked\n",
    "recipes/a.yaml": "epochs: 3\n",
    "examples/a.ipynb": json.dumps({"cells": [{"cell_type": kind, "source": [text]} for kind, text in CELLS]}),
}


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def build(root):
    stage(root, root / "build/pages")
    settings = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").partition("\nnav:")[0]
    (root / "mkdocs.yml").write_text(settings, encoding="utf-8")
    command = [sys.executable, "-m", "zensical", "build", "--strict", "--clean"]
    return subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", timeout=120)


def test_linked_files_are_staged_and_those_that_a_browser_would_download_get_a_page(root):
    out = root / "build/pages"
    stage(root, out)
    staged = {path.relative_to(out).as_posix(): path.read_text() for path in out.rglob("*") if path.is_file()}
    assert FILES.keys() - staged.keys() == {"cards/unlinked/README.md", "recipes/a.yaml"}
    assert "[recipe](../recipes/a.yaml.md) `[code](../recipes/a.yaml)`" in staged["docs/a.md"]
    assert "```yaml\nepochs: 3\n```" in staged["recipes/a.yaml.md"]
    assert "```python\nimport tlkit\n```" in staged["examples/a.ipynb.md"]
    assert "tags:" not in staged["cards/a/README.md"]


@pytest.mark.slow
def test_the_site_has_githubs_anchors_and_loads_nothing_from_other_hosts(root):
    built = build(root)
    assert built.returncode == 0, built.stderr
    assert 'id="lora--more"' in (root / "build/site/docs/a.html").read_text(encoding="utf-8")
    home = (root / "build/site/index.html").read_text(encoding="utf-8")
    loaded = re.findall(r'<(?:link|script|img)\b[^>]*?(?:href|src)="([^"]*)"', home)
    assert loaded and not [address for address in loaded if "//" in address]


@pytest.mark.slow
@pytest.mark.parametrize(("link", "message"), [("gone.md", "page does not"), ("../README.md#gone", "anchor does not")])
def test_a_broken_link_fails_the_build(root, link, message):
    (root / "docs/b.md").write_text(f"# B\n\n[Gone]({link})\n", encoding="utf-8")
    built = build(root)
    assert built.returncode != 0 and message in built.stdout + built.stderr
