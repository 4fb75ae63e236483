"""The links, pictures and flags that the manual names exist, and each page can be found."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tlkit import lab
from tlkit.config.fields import flag
from tlkit.runs.commands import recipe_commands, settings_class
from tools.stage_site import LINK, is_local

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*.ipynb"))]
PAGES = [ROOT / "README.md", *MANUAL]
CARDS = sorted(ROOT.glob("cards/**/*.md"))
SETTINGS = [settings_class(*command.split()) for command in recipe_commands()]
SETTINGS += [settings_class("serve"), *(getattr(lab, x).PredictOptions for x in lab.__all__ if x[0].isupper())]
SETTINGS += [getattr(lab, x).Options for x in lab.__all__ if x[0].isupper()]
FLAGS = {flag(prefix + name) for kind in SETTINGS for name in kind.model_fields for prefix in ("", "no_")}
NOT_SETTINGS = {"--against", "--help", "--version", "--json", "--clear", "--adam-", "--rounds", "--draws"}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix != ".ipynb":
        return text
    return "\n\n".join("".join(x["source"]) for x in json.loads(text)["cells"] if x["cell_type"] == "markdown")


@cache
def anchors(page):
    tokens = MarkdownIt().parse(text_of(page))
    titles = (tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """The file and the anchor of each link and picture."""
    found = (link.partition("#") for link in LINK.findall(text_of(page)) if link and is_local(link))
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in found]


def broken(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.is_file() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", [*PAGES, *CARDS], ids=name_of)
def test_links_and_pictures_lead_somewhere(page):
    assert broken(page) == []


def test_each_kind_of_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        '# Top\n\n[good](#top) [out](https://example.org/a.md) `x[0](y)` [a](a.md) ![b](b.png) <img src="c.png">\n'
        "[d](#comment)\n\n```sh\n# comment\n```\n\n[e]: e.md\n"
    )
    assert broken(page) == ["a.md#", "b.png#", "c.png#", "page.md#comment", "e.md#"]


def test_each_picture_is_shown_and_has_a_description():
    shown = {file for page in PAGES for file, _ in links(page)}
    assert [path.name for path in ROOT.glob("docs/images/*") if path.resolve() not in shown] == []
    assert [name_of(page) for page in PAGES if "![](" in text_of(page)] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_flags_exist(page):
    text = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z\d-]*", text)) - FLAGS - NOT_SETTINGS == set()


def test_the_index_lists_every_page():
    index = ROOT / "docs/index.md"
    assert {page.resolve() for page in PAGES if page != index} == {file for file, _ in links(index)}


def test_the_sites_navigation_lists_every_page_once():
    navigation = (ROOT / "mkdocs.yml").read_text(encoding="utf-8").partition("\nnav:")[2]
    assert sorted(re.findall(r"(\S+)\.md$", navigation, re.MULTILINE)) == sorted(
        name_of(page).removesuffix(".md") for page in PAGES
    )
