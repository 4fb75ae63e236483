"""The `tlkit` command. A job's module, and with it torch, loads only once its flags are known to be good."""

import io
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import pairwise
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Group, Parameter

from tlkit.cli.flags import JSON, with_flags
from tlkit.cli.printing import print_json, print_result, print_tables
from tlkit.console import is_first_process, quietly
from tlkit.engine.signals import signals
from tlkit.engine.start_up import collect_seldom, set_imports_aside
from tlkit.errors import TlkitError, printable
from tlkit.files import json_line
from tlkit.version import __version__

COMMANDS = {
    "Get started": {
        "demo": "Pretrain, fine-tune, evaluate, predict and extract on a small sample.",
    },
    "Prepare your data": {
        "check": "Describe labelled data, and say what is wrong with it.",
        "select": "Pick the unlabelled texts that are most worth labelling next (active learning).",
    },
    "Train a model": {
        "finetune": "Train a classifier, a tagger, an embedding model and more, or your own task (MODULE:CLASS).",
        "pretrain": "Continue a model's pretraining on your own unlabelled text.",
        "glue": "Fine-tune and score a model on the GLUE tasks.",
    },
    "Measure and improve": {
        "evaluate": "Score a run or any checkpoint on labelled data.",
        "compare": "Say whether the scores of runs differ by more than chance.",
        "adapt": "Measure whether pretraining on your text helps a task.",
        "search": "Search for the best hyperparameters, such as the learning rate.",
        "ablate": "Train a recipe with and without changes, and say which changes matter.",
    },
    "Use a model": {
        "predict": "Print a model's prediction for each text, or write the predictions to a file.",
        "export": "Convert a model to ONNX, to predict without PyTorch.",
        "serve": "Serve predictions, embeddings and search over HTTP.",
    },
    "Work with embeddings and layers": {
        "extract": "Write the embeddings of words, sentences or passages to a feature store.",
        "find": "Search the passages in a store, or list its near-duplicates.",
        "probe": "Find which layers of a frozen model, or which model, suit a task best.",
        "attention": "Write a web page that shows a model's attention over a text.",
    },
    "Recipes and cache": {
        "run": "Run a recipe, which is a command with saved settings. Flags override the settings.",
        "recipes": "List the packaged recipes, or print one.",
        "cache": "Show the folder and the size of the cache of tokenised text, or clear it.",
    },
}


def _app(name: str, help: str, **options: Any) -> App:
    return App(name=name, help=help, help_format="plaintext", result_action="return_value", **options)


def _execute(command: str, task: Any, flags: dict[str, Any], as_json: bool) -> None:
    from tlkit.jobs.run import call
    from tlkit.runs.commands import INFERENCE, inference_settings, settings_class

    settings: Any = (
        inference_settings(command, flags) if command in INFERENCE else settings_class(command, task).parse(flags)
    )
    if command == "predict" and not settings.out and not as_json:
        from tlkit.engine.distributed.launch import launch

        return launch(_print_predictions, settings)
    getattr(import_module("tlkit"), command)
    set_imports_aside()
    result = call(command, task, flags)
    if command == "select" and settings.out:
        result = settings.out
    if is_first_process() and result is not None:
        print_result(command, result, as_json)
    if command == "check" and result["errors"]:
        sys.exit(2)


def _without_progress(predictions: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    with quietly():
        yield from predictions


def _print_predictions(settings: Any) -> None:
    from tlkit.cli.highlighting import print_entities, print_explanations
    from tlkit.jobs.predict.command import opened

    with opened(settings) as (predictor, source, total):
        predictions = predictor.stream(source, total, source.name)
        if sys.stdout.isatty():  # A progress bar would be drawn over the answers.
            predictions = _without_progress(predictions)
        if not is_first_process():
            deque(predictions, maxlen=0)
        elif predictor.task.label_kind.entities and sys.stdout.isatty():
            print_entities(predictions)
        elif settings.explain and sys.stdout.isatty():
            print_explanations(predictions)
        else:
            sys.stdout.writelines(map(json_line, predictions))


def _run(recipe: str, /, *flags: Annotated[str, Parameter(allow_leading_hyphen=True)], task: str | None = None) -> None:
    """Run a recipe.

    Parameters
    ----------
    recipe
        A packaged name such as glue/mrpc, a YAML file, or a run folder.
    flags
        Any flags of the recipe's command. They override the recipe's settings.
    task
        The class of a task of your own, as MODULE:CLASS.
    """
    from tlkit.jobs.run import OpenRecipe

    opened = OpenRecipe.of(recipe, task)

    def execute(given: dict[str, Any], as_json: bool) -> None:
        _execute(opened.command, opened.task, opened.merged(given | ({"task": task} if task else {})), as_json)

    app = _app(f"tlkit run {recipe}", opened.recipe.description)
    app.default(with_flags(opened.settings, execute, opened.values))
    app(list(flags), exit_on_error=False, print_error=False)


def _recipes(name: str | None = None, /, *, json: JSON = False) -> None:
    """List the packaged recipes, or print one.

    Parameters
    ----------
    name
        The recipe to print, such as glue/mrpc.
    """
    from tlkit.jobs.run import recipes

    listed = recipes(name)
    if json:
        print_json(listed if isinstance(listed, dict) else {name: listed})
    elif isinstance(listed, dict):
        print_tables([[list(row) for row in listed.items()]], numbers=False)
    else:
        print(listed, end="")


def _cache(*, clear: Annotated[bool, Parameter(negative=())] = False, json: JSON = False) -> None:
    """Show where tokenised text is cached, and how much there is.

    Parameters
    ----------
    clear
        Empty the cache. The next run tokenises its data again.
    """
    from tlkit.data.cache import cache_folder, cached_files, clear_cache

    if clear:
        clear_cache()
    folder, size = cache_folder(), sum(status.st_size for status in cached_files().values())
    if json:
        print_json({"folder": folder and str(folder), "bytes": size})
    else:
        print(printable(f"{folder}: {size / 1e6:,.1f} MB") if folder else "TLKIT_CACHE turns the cache off.")


WITHOUT_SETTINGS: dict[str, Callable[..., None]] = {"run": _run, "recipes": _recipes, "cache": _cache}


def _value(flag: str, arguments: Sequence[str]) -> str | None:
    """Return a flag's value before the command line is parsed, for a flag that decides which others there are."""
    words = (part for word in arguments for part in (word.split("=", 1) if word.startswith(f"{flag}=") else [word]))
    return next((value for word, value in pairwise(words) if word == flag), None)


def _add_flags(app: App, command: str, after: str, arguments: Sequence[str]) -> None:
    """Give a command its flags or its tasks. `after` is the next word, and only the task that it names gets flags."""
    from tlkit.runs.commands import INFERENCE, TASK_COMMANDS, packaged_task, settings_class, task_for, task_names
    from tlkit.tasks.table import TASKS

    if command not in TASK_COMMANDS:
        own = (
            (_value("--task", arguments) or packaged_task(_value("--model", arguments)))
            if command in INFERENCE
            else None
        )
        app.default(with_flags(settings_class(command, own), partial(_execute, command, None)))
        return
    of_some_kinds = {name for task in TASKS.values() for name in task.label_kind.settings}
    for rank, name in enumerate([*task_names(command), *[after] * (":" in after)]):
        task = task_for(command, name)
        app.command(_app(name, (task.__doc__ or "").strip().partition("\n")[0], sort_key=rank))
        if name == after:
            hidden = of_some_kinds - set(task.label_kind.settings)
            hidden |= set(task.training.refused_settings)
            app[name].default(
                with_flags(settings_class(command, task), partial(_execute, command, task), hidden=hidden)
            )


def build(arguments: Sequence[str]) -> App:
    """Make the command line. Only the command in `arguments` gets its flags, which take most of the time."""
    app = _app(
        "tlkit",
        "Transfer learning with BERT-style encoders. `tlkit COMMAND --help` lists a command's flags.",
        version=__version__,
    )
    command, after, *_ = [*(word for word in arguments if not word.startswith("-")), "", ""]
    for place, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=place)
        for rank, (name, help) in enumerate(commands.items()):
            app.command(_app(name, help, group=group, sort_key=rank))
            if name in WITHOUT_SETTINGS:
                app[name].default(WITHOUT_SETTINGS[name])
            elif name == command:
                _add_flags(app[name], name, after, arguments)
    app["--help"].group = app["--version"].group = Group("Help", sort_key=len(COMMANDS))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # JSON is UTF-8, also through a pipe on Windows
    if arguments is None:  # The process is this command's own.
        collect_seldom()
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        # A flag with several values would take a lone hyphen for the next flag.
        arguments = "\0".join([*arguments, ""]).replace("--data\0-\0", "--data=-\0").split("\0")[:-1]
        app = build(arguments)
        with signals():  # SIGTERM unwinds as Ctrl-C does, so that locks and partial files are removed.
            app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (TlkitError, CycloptsError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except ModuleNotFoundError as error:
        print(f"Error: This needs the package {error.name}, which is not installed.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        place = error.filename or "the job's files or output"
        cause = f"Can't read or write {place}: {error.strerror}." if error.strerror else str(error)
        print(f"Error: {printable(cause)}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
