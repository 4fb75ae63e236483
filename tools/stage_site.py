"""Gather the site's pages in build/pages, from which Zensical builds it. `make docs` runs both.

Each file keeps its place in the repository, so a link that works on GitHub works on the site. A linked file that a
browser would download, such as source code or a notebook, gets a page.
"""

import json
import os
import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]
PICTURES = {".gif", ".jpg", ".png", ".svg"}
LANGUAGES = {".json": "json", ".py": "python", ".toml": "toml", ".yaml": "yaml"}
CODE = r"(?s:```.*?```)|`[^`\n]*`"
# Code is matched too, so that what looks like a link inside it is passed over.
LINK = re.compile(rf"""{CODE}|(?:\]\(|<(?:a|img) [^>]*?(?:href|src)="|^\[[^\]]+\]: )([^\s)"]+)""", re.MULTILINE)
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"


def is_local(link: str | None) -> bool:
    return link is not None and not re.match(r"[a-z]+:", link)


def _fenced(code: str, language: str) -> str:
    return f"````{language}\n{code.rstrip()}\n````"


def _markdown(path: Path, name: str) -> str:
    text = path.read_text(encoding="utf-8")
    if name.startswith("cards/") and path.suffix == ".md":  # The front matter is for the Hub.
        return UNSEARCHED + re.sub(r"\A---\n.*?\n---\n+", "", text, flags=re.DOTALL)
    if path.suffix == ".md":
        return text
    if path.suffix == ".ipynb":
        cells = ((cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"])
        title, *rest = (_fenced(source, "python") if kind == "code" else source for kind, source in cells)
        return "\n\n".join([title, f'<a href="{path.name}" download>Download this notebook</a>', *rest]) + "\n"
    return f"{UNSEARCHED}# `{name}`\n\n{_fenced(text, LANGUAGES.get(path.suffix, 'text'))}\n"


def stage(root: Path, out: Path) -> None:
    """Write the README, the docs and every file that they link to. A broken link is left for Zensical to report."""
    shutil.rmtree(out, ignore_errors=True)
    found = [root / "README.md", *sorted(root.glob("docs/**/*.md"))]

    def follow(link: re.Match[str]) -> str:
        file = link[1].partition("#")[0] if is_local(link[1]) else ""
        target = Path(os.path.normpath(path.parent / file))
        if not (file and target.is_file() and target.is_relative_to(root)):
            return link[0]
        if target not in found:
            found.append(target)
        as_it_is = target.suffix in (".md", *PICTURES) or link[0].startswith("<")
        return link[0] if as_it_is else f"{link[0].removesuffix(link[1])}{file}.md"

    for path in found:  # which grows
        name = path.relative_to(root).as_posix()
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".ipynb", *PICTURES):
            shutil.copy(path, out / name)
        if path.suffix not in PICTURES:
            page = out / (name if path.suffix == ".md" else f"{name}.md")
            text = _markdown(path, name)
            page.write_text(LINK.sub(follow, text) if path.suffix in (".md", ".ipynb") else text, encoding="utf-8")


if __name__ == "__main__":
    stage(ROOT, ROOT / "build/pages")
    shutil.copy(Path(__file__).with_name("site.css"), ROOT / "build/pages")
