"""The model card. It holds only recorded facts, and no path of the machine that trained the model."""

import re
import shlex
import unicodedata
from collections.abc import Container
from pathlib import Path
from typing import Any, Protocol

import yaml

from tlkit.config.fields import Location, Settings, flag
from tlkit.config.recipes import NOT_STORED, map_locations
from tlkit.errors import printable
from tlkit.reports.pages import Section
from tlkit.reports.record import Record
from tlkit.reports.summaries import distillation_rows, gain_lines, selection_line
from tlkit.reports.tables import NOT_SCORED, Rows, cell, probe_tables, score_title, split_tables, with_baseline

REPEATS = "recipe.yaml holds every setting, and `tlkit run recipe.yaml --out DIR` repeats the run."


POOLING_LAYER = (
    "This model's last layer only takes the mean of the tokens, so `AutoModel` gives no token vectors from it. "
    "For the bare encoder, pass `num_hidden_layers` of one less than `config.json` has, or use `tlkit extract`."
)


class TaskReport(Protocol):
    """What a card needs of a task's part `report`."""

    @property
    def card_facts(self) -> tuple[str, ...]: ...

    def usage(self, record: Record) -> str: ...


def public_name(value: str, location: Location) -> str:
    """Return a Hub name as it is; of a path, only its last part."""
    is_hub_name = location.hub and not Path(value).is_absolute() and not Path(value).exists()
    return printable(value if is_hub_name else Path(value).resolve().name)


def public_values(schema: type[Settings], values: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with each path cut down to its last part."""
    values = map_locations(schema, values, public_name)
    for name in (name for name in ("changes", "shared") if values.get(name)):  # They hold settings as NAME=VALUE.
        values[name] = [re.sub(r"=(/|~|\.\./)[^=]*/", "=", text) for text in values[name]]
    if modules := values.get("metric"):
        values["metric"] = [Path(x).name if x.startswith((".", "/", "~")) or Path(x).exists() else x for x in modules]
    return values


def shown_settings(settings: Settings, left_out: Container[str] = ()) -> dict[str, Any]:
    """Return the model and every setting that differs from its default."""
    fields = type(settings).model_fields
    return {
        name: value
        for name, value in public_values(type(settings), dict(settings)).items()
        if value is not None and (value != fields[name].default or name == "model")
        if name not in (*NOT_STORED, "notes") and name not in left_out
    }


def command_line(command: str, settings: Settings, left_out: Container[str] = ()) -> str:
    words = ["tlkit", *command.split()]
    for name, value in shown_settings(settings, left_out).items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, dict):
            words += [flag(name), *(f"{old}={new}" if new or name != "labels" else old for old, new in value.items())]
        else:
            words += [flag(name), *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def escaped(text: object) -> str:
    """Return text that Markdown shows as it is, on one line."""
    text = printable(" ".join(str(text).split())).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"([\\`*\[\]|#~$!]|^>|^[-+](?=[- ])|(?<![^\W_])_|_(?![^\W_])|:(?=//))", r"\\\1", text)


def markdown_table(rows: Rows) -> str:
    lines = [[escaped(text) for text in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _probing(metrics: dict[str, Any]) -> list[str]:
    return [
        "## Probes",
        f"A {metrics['probing']['head']} head on each choice of features, ranked on dev. The first is this folder's "
        "model, and the other sections are about it.",
        *map(markdown_table, probe_tables(metrics)),
        "![Scores by layer](probe.png)",
    ]


def fact_rows(record: Record, report: TaskReport) -> Rows:
    base, training, state = record.base_model, record.training, record.entries()
    best_by = score_title(training.best_by, state)
    kept = f"step {training.best_step:,}, best by dev {best_by}" if training.history else "the last"
    tokens = f", for {training.tokens:,} training tokens" * bool(training.tokens)
    return [
        ["Fact", "Value"],
        *(["Base model", x.name + (f" at {x.revision}" if x.revision else "")] for x in [base, *record.stack]),
        *([f"Data: {split}", f"{data.name} ({data.found})"] for split, data in record.data.items()),
        *([["Labels", ", ".join(record.labels)]] if record.labels else []),
        *([["Selected", selection_line(record.selection)]] if record.selection else []),
        ["Window", f"{record.max_length} tokens"],
        *(
            [name.replace("_", " ").capitalize(), cell(state[name])]
            for name in report.card_facts
            if state.get(name) not in (None, "")
        ),
        ["Training examples", f"{training.examples:,}, of which {training.truncated:,} were cut"],
        ["Solved", f"with an L2 penalty of {training.penalty:.3g}, chosen on dev"]
        if training.penalty is not None
        else ["Steps", f"{training.steps:,}; kept {kept}"],
        *(["Changed on the way", change] for change in training.changes),
        ["Seed", str(record.seed)],
        ["Time", f"{training.seconds:,.0f} s with dev scoring{tokens}"],
        ["Hardware", f"{record.hardware}, {record.precision}"],
        ["Versions", ", ".join(f"{library} {number}" for library, number in record.versions.items())],
    ]


def score_notes(record: Record, metrics: dict[str, Any]) -> list[str]:
    """Say where the dev scores come from, if that is not the saved model, and what an embedder has gained."""
    if record.training.pilot_seconds is None or "dev" not in metrics:
        return gain_lines(metrics)
    return [
        f"The model was trained on every row. Dev is {metrics['dev']['examples']:,} of those, each scored by a pilot "
        "run that had not seen it. A pilot has less to learn from, so the model itself is usually a little better."
    ]


def origin(record: Record) -> str:
    how = "frozen, under a head that was trained" if record.probe else "trained"
    names = " beside ".join(model.name for model in [record.base_model, *record.stack])
    return f"{names}, {how} with tlkit for the task {record.task}."


def dataset_id(name: str) -> str:
    """Return a name in the form of an id on the Hub, which refuses a card whose data set has any other."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return "-".join(re.findall(r"\w+", letters))[:96].strip("-_") or "data"


def model_index(name: str, record: Record, metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the scores of each split as the Hub's metadata has them."""
    results = []
    for split, data in record.data.items():
        scores = {score: x for score, x in metrics.get(split, {}).items() if isinstance(x, float)}
        entries = [{"type": x, "name": score_title(x, metrics[split]), "value": round(scores[x], 6)} for x in scores]
        dataset = {"type": dataset_id(data.name), "name": data.name, "split": split}
        results += [{"task": {"type": record.pipeline}, "dataset": dataset, "metrics": entries}] if entries else []
    return [{"name": name, "results": results}]


def _heading(name: str, record: Record, metrics: dict[str, Any]) -> list[str]:
    base = record.base_model
    metadata = {
        "library_name": "tlkit" if record.head else "sentence-transformers" if record.is_embedder else "transformers",
        "pipeline_tag": "feature-extraction" if record.probe else record.pipeline,
        "tags": ["tlkit", record.task],
        **({"base_model": base.name} if base.revision else {}),
        "model-index": model_index(name, record, metrics),
    }
    return [
        f"---\n{yaml.safe_dump(metadata, sort_keys=False, default_flow_style=None, width=120)}---",
        f"# {escaped(name)}",
    ]


def _usage(record: Record, report: TaskReport) -> list[str]:
    return [
        "## Use",
        "FOLDER is the folder that holds this card.",
        f"```python\nimport tlkit\n\nresult = {report.usage(record)}\n```",
        *[POOLING_LAYER] * record.has_pooling_layer,
        *['`SentenceTransformer("FOLDER")` gives the same vectors, for texts that fit the window.']
        * record.is_embedder,
        *["transformers does not know this model's head, so only tlkit predicts with it."] * bool(record.head),
    ]


def _indented(command: str) -> str:
    """No text can close an indented block."""
    return "\n".join("    " + printable(line) for line in command.splitlines())


def card(name: str, record: Record, metrics: dict[str, Any], report: TaskReport) -> str:
    parts = [
        *_heading(name, record, metrics),
        escaped(origin(record)),
        *map(escaped, record.notes),
        *([f"Warning: {escaped(record.warning)}"] if record.warning else []),
        *(_probing(metrics) if record.probe else []),
        "## Scores",
        *map(escaped, score_notes(record, metrics)),
        *(map(markdown_table, split_tables(with_baseline(metrics, record))) if metrics else [NOT_SCORED]),
        *(["## Beside the teacher", markdown_table(distillation_rows(record))] if record.distillation else []),
        *_usage(record, report),
        "## Training",
        _indented(record.command),
        markdown_table(fact_rows(record, report)),
        REPEATS,
    ]
    return "\n\n".join(parts) + "\n"


def summary_card(
    name: str, lead: str, sections: list[Section], record: Record, metrics: dict[str, Any], report: TaskReport
) -> str:
    """Write the card of several runs. `record` is that of the run which the folder opens as."""
    parts = [*_heading(name, record, metrics), escaped(lead), *map(escaped, record.notes)]
    if record.distillation:
        sections = [Section("The best run beside the teacher", tables=[distillation_rows(record)]), *sections]
    for section in sections:
        parts += [f"## {section.title}", *map(escaped, section.paragraphs), *map(markdown_table, section.tables)]
        parts += [f"![{section.plot[1]}]({section.picture})"] if section.plot and section.picture else []
        parts += [_indented(section.command), REPEATS] if section.command else []
    return "\n\n".join(parts + _usage(record, report)) + "\n"
