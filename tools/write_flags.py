"""Write docs/reference/flags.md, which lists the flags of every command as `--help` shows them.

Run it after changing a setting: python -m tools.write_flags
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast, get_args, get_origin

from cyclopts import Group

from tlkit.cli.flags import MAIN, group_order
from tlkit.cli.main import COMMANDS, build
from tlkit.runs.commands import TASK_COMMANDS, task_for, task_names

PAGE = Path(__file__).parents[1] / "docs/reference/flags.md"
HEAD = """<!-- Written by `python -m tools.write_flags` from the settings. Change those, and not this page. -->

# Commands and flags

This page lists every flag with its default. `tlkit COMMAND --help` prints the same for one command.

- A flag is also a [Python keyword](python.md) and a key in a [recipe](recipes.md): `--max-length` is `max_length`.
- Flags that several commands take are listed once, under [Shared flags](#shared-flags). Each command links to them.
- A command that takes a task, as in `tlkit finetune ner`, also takes the flags of that task, under [Tasks](#tasks).
- Where the default is blank, the flag is off or unset, unless its description gives a default.
"""
TASKS_HEAD = """A task adds these flags to the commands that take it. Where a command lists a flag of the same name,
the task's description applies."""
COLUMNS, LINKS = ("Flag", "Default", "Description"), ("Shared flags", "Which of them")


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    group: str
    default: str
    help: str

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def cells(self) -> tuple[str, ...]:
        return _code(self.names), self.default, self.help


Lists = dict[str, list[Flag]]


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _link(title: str, text: str = "") -> str:
    return f"[{text or title}](#{title.lower().replace(' ', '-')})"


def _markdown(text: str) -> str:
    """Set flags as code, and escape what Markdown would take for its own."""
    parts = re.split(r"(`[^`]*`|(?<![\w-])--[a-z][a-z\d-]*(?:=\.\.\.)?)", text)
    plain = (re.sub(r"[*\[\]]", r"\\\g<0>", part).replace("<", "&lt;") for part in parts[::2])
    code = (f"`{part.strip('`')}`" for part in parts[1::2])
    return "".join(a + b for a, b in zip(plain, [*code, ""], strict=True)).replace("|", r"\|")


def _table(columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, ("---",) * len(columns), *rows))


def _choices(hint: Any) -> list[str]:
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for part in get_args(hint) for choice in _choices(part)]


def flags_of(*words: str) -> list[Flag]:
    """Return the flags that `tlkit WORDS --help` shows."""
    app, flags = build(words), []
    for word in words:
        app = app[word]
    for argument in app.assemble_argument_collection(parse_docstring=True):
        if not argument.show:
            continue
        help, _, stated = (argument.parameter.help or "").removesuffix("]").partition(" [default: ")
        value, choices = stated or argument.field_info.default, _choices(argument.hint)
        if argument.required:
            default = "required"
        elif value is None or value is False or value is argument.field_info.empty:
            default = ""
        else:
            default = "on" if value is True else f"`{value.as_posix() if isinstance(value, Path) else value}`"
        group = next((x.name for x in cast(tuple[Group, ...], argument.parameter.group or ())), MAIN)
        help = _markdown(help) + f" Choices: {_code(choices)}." * bool(choices)
        flags.append(Flag(argument.names, group, default, help))
    return flags


def _of_most(lists: list[list[Flag]]) -> list[Flag]:
    counts = Counter(flag for flags in lists for flag in flags)
    return [flag for flag, count in counts.items() if count > len(lists) / 2]


def _shared(commands: Lists) -> Lists:
    """Return the flags that several commands have word for word, by group. A name stands for its commonest wording."""
    counts = Counter(flag for flags in commands.values() for flag in flags if flag.group != MAIN)
    commonest = {flag.name: flag for flag, count in reversed(counts.most_common()) if count > 1}
    flags = [flag for flag in counts if commonest.get(flag.name) == flag]
    groups = {title: [x for x in flags if x.group == title] for title in group_order(x.group for x in flags)}
    return {title: members for title, members in groups.items() if members}


def _unshared(flags: list[Flag], shared: Lists) -> list[Flag]:
    return [flag for flag in flags if flag not in shared.get(flag.group, ())]


def _links(flags: list[Flag], shared: Lists) -> Iterator[tuple[str, str]]:
    """Yield a link to each shared group that holds some of `flags`, with the shortest way to say which."""
    for title, members in shared.items():
        taken, left = [x.name for x in members if x in flags], [x.name for x in members if x not in flags]
        if left and len(left) < len(taken):
            yield _link(title), f"All except {_code(left)}"
        elif taken:
            yield _link(title), "All" if len(taken) > 3 and not left else _code(taken)


def _command(name: str, summary: str, flags: list[Flag], shared: Lists) -> Iterator[str]:
    yield f"### tlkit {name}"
    yield summary
    if name in TASK_COMMANDS:
        yield f"Tasks: {', '.join(map(_link, task_names(name)))}."
    if own := _unshared(flags, shared):
        yield _table(COLUMNS, (flag.cells for flag in sorted(own, key=lambda flag: flag.group != MAIN)))
    if rows := list(_links(flags, shared)):
        yield _table(LINKS, rows)


def _task(name: str, by_command: Lists, commands: Lists, shared: Lists) -> Iterator[str]:
    own: dict[tuple[str, ...], list[str]] = defaultdict(list)
    linked: dict[tuple[str, ...], list[str]] = defaultdict(list)
    lacking: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for command, flags in by_command.items():
        added = [flag for flag in flags if flag not in commands[command]]
        for flag in _unshared(added, shared):
            own[flag.cells].append(command)
        for row in _links(added, shared):
            linked[row].append(command)
        if left := [x.name for x in commands[command] if x.name not in {flag.name for flag in flags}]:
            lacking[(_code(left),)].append(command)
    yield f"### {name}"
    yield _markdown((task_for(next(iter(by_command)), name).__doc__ or "").strip().partition("\n")[0])
    for columns, rows in ((COLUMNS, own), (LINKS, linked), (("Flags that do not apply to this task",), lacking)):
        if rows:
            yield _table((*columns, "Commands"), ((*cells, ", ".join(names)) for cells, names in rows.items()))


def page() -> str:
    tasks: dict[str, Lists] = defaultdict(dict)
    for command in TASK_COMMANDS:
        for task in task_names(command):
            tasks[task][command] = flags_of(command, task)
    summaries = {name: summary for group in COMMANDS.values() for name, summary in group.items()}
    commands = {
        name: _of_most([own[name] for own in tasks.values() if name in own])
        if name in TASK_COMMANDS
        else flags_of(name)
        for name in summaries
    }
    shared = _shared(commands)
    contents = ((title, ", ".join(_link(f"tlkit {x}", x) for x in group)) for title, group in COMMANDS.items())
    parts = [HEAD.strip(), _table(("Purpose", "Commands"), contents)]
    for title, group in COMMANDS.items():
        parts += [f"## {title}", *(x for name in group for x in _command(name, group[name], commands[name], shared))]
    parts += ["## Tasks", TASKS_HEAD, *(x for name, own in tasks.items() for x in _task(name, own, commands, shared))]
    parts.append("## Shared flags")
    for title, flags in shared.items():
        parts += [f"### {title}", _table(COLUMNS, (flag.cells for flag in flags))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
