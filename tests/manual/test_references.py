"""The links and the flags that the manual names exist."""

import re
from pathlib import Path

import pytest

from tlkit import lab
from tlkit.config.fields import flag
from tlkit.runs.commands import recipe_commands, settings_class

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
SETTINGS = [settings_class(*command.split()) for command in recipe_commands()]
SETTINGS += [settings_class("serve"), *(getattr(lab, x).PredictOptions for x in lab.__all__ if x[0].isupper())]
SETTINGS += [getattr(lab, x).Options for x in lab.__all__ if x[0].isupper()]
FLAGS = {flag(prefix + name) for kind in SETTINGS for name in kind.model_fields for prefix in ("", "no_")}
NOT_SETTINGS = {"--help", "--json", "--adam-", "--rounds", "--draws"}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_flags_exist(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.is_file() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z\d-]*", text)) - FLAGS - NOT_SETTINGS == set()
