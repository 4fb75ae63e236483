"""`tlkit --help` shows each command once, under what a user wants to do."""

import re

import pytest

from tlkit.cli.main import main
from tlkit.runs.commands import INFERENCE, OTHERS, TASK_COMMANDS


def help_of(capsys, monkeypatch, *words):
    monkeypatch.setenv("COLUMNS", "200")
    main([*words, "--help"])
    return capsys.readouterr().out


def test_commands_are_grouped_by_what_a_user_wants_to_do(capsys, monkeypatch):
    panels = re.findall(r"╭─ (.*?) ─+╮(.*?)╰", help_of(capsys, monkeypatch), re.DOTALL)
    groups = {title: re.findall(r"^│ ([a-z]+) +[A-Z]", rows, re.MULTILINE) for title, rows in panels}
    assert list(groups)[:3] == ["Get started", "Prepare your data", "Train a model"] and "Commands" not in groups
    assert groups["Train a model"] == ["finetune", "pretrain", "glue"]
    commands = {*TASK_COMMANDS, *INFERENCE, *OTHERS, "run", "recipes", "cache"} - {"load"}
    assert sorted(name for names in groups.values() for name in names) == sorted(commands)


@pytest.mark.parametrize(
    ("command", "words"), [("run", "a YAML file"), ("recipes", "The recipe to print"), ("cache", "Empty the cache")]
)
def test_a_command_without_settings_explains_its_arguments(capsys, monkeypatch, command, words):
    assert words in help_of(capsys, monkeypatch, command)
