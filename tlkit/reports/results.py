"""What the jobs return. Each result has a short repr, tables for a terminal or a notebook, and `to_pandas()`."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from tlkit.reports import summaries
from tlkit.reports.record import model_folder
from tlkit.reports.tables import (
    NOT_SCORED,
    Rows,
    cell,
    check_tables,
    embedder_rows,
    glue_rows,
    probe_tables,
    split_tables,
    suspect_rows,
    with_unseen,
)

if TYPE_CHECKING:
    import pandas

SCORES_IN_A_REPR, ROWS_SHOWN, CHARACTERS_SHOWN = 3, 20, 200


class Shown:
    def tables(self) -> list[Rows]:
        """Return the tables that the command prints, each with its header first."""
        raise NotImplementedError

    def notes(self) -> list[str]:
        """Return the sentences that the command prints below its tables."""
        return []

    def _records(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def to_pandas(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self._records())

    def _repr_html_(self) -> str:
        def line(row: list[str], tag: str) -> str:
            # A notebook would read the text between two dollar signs as a formula.
            return "<tr>" + "".join(f'<{tag} class="tex2jax_ignore">{escape(text)}</{tag}>' for text in row) + "</tr>"

        tables = ("".join(line(row, "td" if at else "th") for at, row in enumerate(rows)) for rows in self.tables())
        return "".join([*(f"<table>{x}</table>" for x in tables), *(f"<p>{escape(x)}</p>" for x in self.notes())])


def _plain(scores: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in scores.items() if not isinstance(value, dict | list)}


def _first_scores(scores: dict[str, Any]) -> str:
    numbers = [f"{name}={value:.4g}" for name, value in scores.items() if isinstance(value, float)]
    return ", ".join(numbers[:SCORES_IN_A_REPR] + ["..."] * (len(numbers) > SCORES_IN_A_REPR))


def _split_records(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a record for each split of each run that `metrics` sums up."""
    for key, column in (("tasks", "task"), ("arms", "model"), ("runs", "run")):
        if key in metrics:
            return [{column: name} | row for name, inner in metrics[key].items() for row in _split_records(inner)]
    splits = {name: scores for name, scores in metrics.items() if isinstance(scores, dict) and "examples" in scores}
    return [{"split": name} | _plain(scores) for name, scores in with_unseen(splits).items()]


@dataclass(frozen=True, repr=False)
class Run(Shown):
    """A finished job: its folder, and the content of its metrics.json. It can stand wherever a path can."""

    path: Path
    metrics: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        split = "dev" if "dev" in self.metrics else "test"
        return f"Run({str(self.path)!r}, {split}: {_first_scores(self.metrics.get(split, {})) or 'no scores'})"

    @property
    def _is_scored(self) -> bool:
        return any(self.metrics.get("runs", {"": self.metrics}).values())

    def tables(self) -> list[Rows]:
        metrics = self.metrics
        if not self._is_scored:
            return []
        if "tasks" in metrics:
            return [glue_rows(metrics)]
        if "comparison" in metrics and "models" in metrics:
            return [embedder_rows(metrics["models"])]
        if "comparison" in metrics:
            stages = [summaries.pretraining_rows(metrics["pretraining"])] if "pretraining" in metrics else []
            return [*stages, summaries.comparison_rows(metrics["comparison"])]
        if "trials" in metrics:
            return [summaries.trial_rows(metrics)]
        if "runs" in metrics:
            return [summaries.run_rows(metrics), summaries.mean_rows(metrics)]
        tables = split_tables(metrics)
        return [*probe_tables(metrics), tables[0]] if "probing" in metrics else tables

    def notes(self) -> list[str]:
        metrics, notes = self.metrics, [] if self._is_scored else [f"{self.path} holds the model. {NOT_SCORED}"]
        notes += summaries.gain_lines(metrics)
        if "comparison" in metrics:
            notes += summaries.verdicts(metrics["comparison"], summaries.ARMS if "pretraining" in metrics else None)
            notes += [] if "models" in metrics else [f"Best on dev: {model_folder(self.path)}"]
            notes += metrics.get("advice", {}).get("lines", [])
        if "trials" in metrics:
            notes.append(summaries.search_advice(metrics, str(self.path / "best.yaml")))
        if any(summary["held_out"] for summary in metrics.get("tasks", {}).values()):
            notes.append("* Scored on rows held out from train, as there was no dev set; not in the average.")
        if submission := metrics.get("submission"):
            notes.append(f"{submission['file']}: {', '.join(submission['files'])}")
        return notes

    def _records(self) -> list[dict[str, Any]]:
        if trials := self.metrics.get("trials"):
            return [{"trial": name} | trial["settings"] | _plain(trial) for name, trial in trials.items()]
        if "comparison" in self.metrics and "models" in self.metrics:
            return [_plain(row) | _plain(row.get("scores", {})) for row in self.metrics["models"]]
        if probing := self.metrics.get("probing"):
            return [_plain(probe) | _plain(probe["dev"]) for probe in probing["probes"]]
        return _split_records(self.metrics)


class Mapped(Shown, dict[str, Any]):
    """A result that is a dict, and that `print` shows whole."""

    __str__ = dict.__repr__


class Scores(Mapped):
    """What `evaluate` returns: one set's scores or, for several, those of each by its name."""

    @property
    def _has_sets(self) -> bool:
        return not isinstance(self.get("examples"), int)

    def __repr__(self) -> str:
        if self._has_sets:
            return f"Scores({'; '.join(f'{name}: {_first_scores(scores)}' for name, scores in self.items())})"
        return f"Scores({_first_scores(self)}, on {self['examples']:,} examples)"

    def tables(self) -> list[Rows]:
        return split_tables(self if self._has_sets else {"data": self})

    def _records(self) -> list[dict[str, Any]]:
        return _split_records(self) if self._has_sets else [_plain(self)]


class Comparison(Mapped):
    """What `compare` returns."""

    def __repr__(self) -> str:
        first, *others = self["systems"]
        verdicts = ", ".join(f"{x['name']}: {x['difference']:+.4f} ({x['verdict']})" for x in others[:SCORES_IN_A_REPR])
        return f"Comparison({summaries.compared_score(self)} against {first['name']}; {verdicts})"

    def tables(self) -> list[Rows]:
        return [summaries.comparison_rows(self)]

    def notes(self) -> list[str]:
        return summaries.verdicts(self)

    def _records(self) -> list[dict[str, Any]]:
        return summaries.comparison_records(self)


class DataCheck(Mapped):
    """What `check` returns."""

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {split['examples']:,}" for name, split in self["splits"].items())
        return f"DataCheck({sizes}; {len(self['errors'])} errors, {len(self['warnings'])} warnings)"

    def tables(self) -> list[Rows]:
        return check_tables(self["splits"]) + ([suspect_rows(self["suspects"])] if self.get("suspects") else [])

    def notes(self) -> list[str]:
        notes = [f"{x['level'].capitalize()}: {x['message']}" for x in self._findings()]
        doubt = [
            "The suspects may be mislabelled: a model that was not trained on them predicts other labels. Read "
            "each row before you change its label."
        ]
        return notes + (doubt if self.get("suspects") else []) or ["No problems found."]

    def _records(self) -> list[dict[str, Any]]:
        return self["suspects"] if "suspects" in self else self._findings()

    def _findings(self) -> list[dict[str, Any]]:
        return [{"level": level} | finding for level in ("error", "warning") for finding in self[f"{level}s"]]


class Export(Mapped):
    """What `export` returns: the content of export.json."""

    def __repr__(self) -> str:
        return f"Export({self['task']}, {'int8' if self['int8'] else 'fp32'}, {self['bytes'] / 1e6:,.1f} MB)"

    def tables(self) -> list[Rows]:
        rows = [["size", f"{self['bytes'] / 1e6:,.1f} MB"], ["inputs", ", ".join(self["inputs"])]]
        return [rows + [[name.replace("_", " "), f"{value:.4g}"] for name, value in self["check"].items()]]

    def _records(self) -> list[dict[str, Any]]:
        return [_plain(self) | self["check"]]


class Predictions(Shown, list[dict[str, Any]]):
    """What `predict` returns: a list with a dict for each input. `print` shows it whole."""

    __str__ = list.__repr__

    def __repr__(self) -> str:
        first = repr(self[0]) if self else ""
        if len(self) <= SCORES_IN_A_REPR and len(first) <= CHARACTERS_SHOWN * 3:
            return str(self)
        return f"Predictions({len(self):,}; the first is {_shortened(first)})"

    def tables(self) -> list[Rows]:
        names = list(dict.fromkeys(name for row in self[:ROWS_SHOWN] for name in row))
        return [[names, *([_shortened(cell(row.get(name))) for name in names] for row in self[:ROWS_SHOWN])]]

    def notes(self) -> list[str]:
        return [f"The first {ROWS_SHOWN} of {len(self):,}."] if len(self) > ROWS_SHOWN else []

    def _records(self) -> list[dict[str, Any]]:
        return list(self)


def _shortened(text: str) -> str:
    return text[:CHARACTERS_SHOWN] + "..." * (len(text) > CHARACTERS_SHOWN)


for _dumper in (yaml.Dumper, yaml.SafeDumper):  # They are written as the dict or the list that they are.
    _dumper.add_multi_representer(Mapped, _dumper.represent_dict)
    _dumper.add_representer(Predictions, _dumper.represent_list)
