"""Results on standard output."""

import json
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from tlkit.errors import printable
from tlkit.reports.record import model_folder
from tlkit.reports.summaries import (
    ARMS,
    comparison_rows,
    mean_rows,
    pretraining_rows,
    run_rows,
    search_advice,
    trial_rows,
    verdicts,
)
from tlkit.reports.tables import Rows, check_tables, glue_rows, probe_rows, split_tables


def print_json(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False))


def _print(*lines: object) -> None:
    print(printable("\n".join(map(str, lines))))


def print_tables(tables: list[Rows], *, numbers: bool = True) -> None:
    """Aligned columns, never wrapped or shortened to fit a terminal."""
    blocks = []
    for rows in tables:
        rows = [["".join(c if c.isprintable() else " " for c in text) for text in row] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        lines = []
        for row in rows:
            gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
            cells = [gaps[at] + text if at and numbers else text + gaps[at] for at, text in enumerate(row)]
            lines.append("  ".join(cells).rstrip())
        blocks.append("\n".join(lines))
    print("\n\n".join(blocks))


def print_result(command: str, result: Any, as_json: bool) -> None:
    if command == "extract":
        meta = result.meta
        shape = " x ".join(f"{size:,}" for size in result.features.shape[1:])
        sizes = f"{meta['examples']:,} examples, {meta['rows']:,} rows of {shape} {meta['dtype']}"
        print_json(meta) if as_json else _print(f"{result.path}: {sizes}")
    elif command == "predict":
        whole = {"out": str(result)} if isinstance(result, Path) else {"predictions": result}
        print_json(whole) if as_json else _print(result)
    elif command == "attention":
        print_json({"out": str(result)}) if as_json else _print(result)
    elif as_json:
        print_json(result if isinstance(result, dict) else result.metrics)
    elif command == "evaluate":
        print_tables(split_tables({"data": result}))
    elif command.startswith("check"):
        _print_check(result)
    elif command.startswith("probe"):
        print_tables([probe_rows(result.metrics["probing"]), split_tables(result.metrics)[0]])
    elif command == "compare":
        print_tables([comparison_rows(result)])
        _print("", *verdicts(result))
    elif command.startswith("adapt"):
        found = result.metrics["comparison"]
        print_tables([pretraining_rows(result.metrics["pretraining"]), comparison_rows(found)])
        _print("", *verdicts(found, ARMS), f"Best on dev: {model_folder(result.path)}")
    elif command.startswith("search"):
        print_tables([trial_rows(result.metrics)])
        _print("", search_advice(result.metrics, str(result.path / "best.yaml")))
    elif command.startswith("finetune") and "runs" in result.metrics:
        print_tables([run_rows(result.metrics), mean_rows(result.metrics)])
    elif command == "glue":
        print_tables([glue_rows(result.metrics)])
        if any(summary["held_out"] for summary in result.metrics["tasks"].values()):
            _print("* Scored on rows held out from train, as there was no dev set; not in the average.")
        if submission := result.metrics.get("submission"):
            _print(f"\n{submission['file']}: {', '.join(submission['files'])}")
    elif command == "export":
        _print_export(result)
    elif command == "demo":
        _print_demo(result)
    else:
        print_tables(split_tables(result.metrics))


def _print_check(result: dict[str, Any]) -> None:
    for name, split in result["splits"].items():
        _print(f"{name}: {split['name']} ({split['found']})")
    print()
    print_tables(check_tables(result["splits"]))
    problems = [
        f"{level}: {found['message']}" for level in ("Error", "Warning") for found in result[f"{level.lower()}s"]
    ]
    _print("", *problems or ["No problems found."])


def _print_export(result: dict[str, Any]) -> None:
    rows = [["size", f"{result['bytes'] / 1e6:,.1f} MB"], ["inputs", ", ".join(result["inputs"])]]
    rows += [[name.replace("_", " "), f"{value:.4g}"] for name, value in result["check"].items()]
    print_tables([rows], numbers=False)


def _print_demo(result: dict[str, Any]) -> None:
    before, after = (result["pretrain"][name]["perplexity"] for name in ("before", "dev"))
    entities = ", ".join(f"{entity['text']} ({entity['label']})" for entity in result["predict"]["entities"])
    scores, store = result["evaluate"], result["extract"]
    rows = [
        ["pretrain", f"held-out perplexity {before:.1f} -> {after:.1f}"],
        ["finetune", f"dev F1 {result['finetune']['dev']['f1']:.3f}"],
        ["evaluate", f"test F1 {scores['f1']:.3f} on {scores['entities']} entities with unseen names"],
        ["predict", result["predict"]["text"]],
        ["", entities or "no entities"],
        ["extract", f"{store['rows']} word vectors of {store['width']} numbers"],
    ]
    print_tables([rows], numbers=False)
