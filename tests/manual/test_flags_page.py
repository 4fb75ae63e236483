"""docs/reference/flags.md is written from the settings."""

import re

import pytest

from tlkit.config.fields import flag
from tlkit.runs.commands import recipe_commands, settings_class
from tools import write_flags


@pytest.fixture(scope="module")
def page():
    return write_flags.page()


def section(page, title):
    return page.partition(f"\n### {title}\n")[2].partition("\n#")[0]


def test_the_page_is_that_of_the_settings(page):
    is_current = write_flags.PAGE.read_text(encoding="utf-8") == page
    assert is_current, "docs/reference/flags.md is stale. Run python -m tools.write_flags"


def test_every_setting_has_a_row(page):
    names = {
        name for command in [*recipe_commands(), "serve"] for name in settings_class(*command.split()).model_fields
    }
    rows = set(re.findall(r"^\| `(--[\w-]+)`.* \| .* \| .+ \|$", page, re.MULTILINE))
    assert {flag(name) for name in names - {"callbacks"}} - rows == set()


def test_a_shared_flag_is_described_once_and_linked(page):
    assert page.count("AdamW's first beta") == 1 and "| `--adam-beta1` | `0.9` |" in section(page, "Optimizer")
    assert "| [Optimizer](#optimizer) | All |" in section(page, "tlkit pretrain")
    assert "Optimizer" not in section(page, "tlkit predict")


def test_a_command_or_a_task_keeps_its_own_default(page):
    assert "| `--split` | `dev` |" in section(page, "tlkit evaluate")
    assert "| `--out` | required |" in section(page, "tlkit finetune")
    assert "| `--learning-rate` | `0.0001` |" in section(page, "seq2seq")
