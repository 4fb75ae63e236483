"""The pretraining stages of `adapt`: their text, their settings, and their share of the budget."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tlkit.config.migrations import STAGE
from tlkit.config.recipes import NOT_STORED, RUNTIME_SETTINGS
from tlkit.config.settings import ReadSettings
from tlkit.console import say
from tlkit.data.checks.counts import count_examples
from tlkit.data.checks.lengths import token_count
from tlkit.data.examples import Example, Split
from tlkit.data.splits.holdout import SHARE
from tlkit.data.splits.selection import most_like
from tlkit.data.text.context import has_documents
from tlkit.data.text.decontamination import Decontaminator
from tlkit.data.text.documents import documents
from tlkit.engine.distributed.process_group import current_processes
from tlkit.errors import TlkitError
from tlkit.files import atomic_file, json_line
from tlkit.jobs.pretrain import pretrain_here
from tlkit.reports.results import Run
from tlkit.reports.summaries import selection_line
from tlkit.runs.contents import STAGE_TEXT
from tlkit.runs.identity import digest, settings_digest
from tlkit.runs.multi_run import RunSpec
from tlkit.runs.stored_settings import with_stored_settings
from tlkit.tasks.base.task import Task
from tlkit.tasks.language_models.settings import NOT_OF_A_STAGE, PretrainSettings
from tlkit.training import pretraining
from tlkit.training.corpus import read_corpus
from tlkit.training.setup import TrainingSetup

PRETRAINED = "pretrained"
# Each pretrained model: the text that it reads, and the one that it starts from.
STAGES = {"tapt": ("tapt", None), "dapt": ("dapt", None), "both": ("tapt", "dapt")}


def own_text(task: type[Task], train: Split) -> Split:
    marked = has_documents(train)

    def texts() -> Iterator[Example]:
        for example in task.training.pretraining_texts(train):
            yield Example(example.text, example.pair, document=example.document if marked else None)

    return documents([replace(train, read=texts)])


@dataclass
class Stage:
    """One pretrained model. `settings` and `setup` are those of the whole job."""

    name: str
    folder: Path
    start: RunSpec | None
    settings: Any
    setup: TrainingSetup
    task_text: Split

    def __post_init__(self) -> None:
        self.reads_corpus = STAGES[self.name][0] == "dapt"
        model = self.start.folder if self.start else self.settings.model
        places = {"model": model, "train": self.settings.corpus or "text", "out": self.folder}
        reading = self.settings.stage(STAGES[self.name][0], **places)
        self.reading = reading.model_copy(update={"revision": None if self.start else self.settings.revision})
        self.tokens = reading.task_for(self.setup.pretrained).tokens

    def text(self, cleanup: ExitStack) -> Split:
        return read_corpus(self.reading, self.tokens, cleanup) if self.reads_corpus else self.task_text

    def spec(self, inputs: dict[str, Any], minutes: Callable[["Stage"], float | None]) -> RunSpec:
        """Return the stage's run. `minutes` gives its share of the budget, once it is about to start."""
        reading, inputs = self.reading, {**(self.start.inputs if self.start else inputs)}
        if self.reads_corpus and not reading.stream:
            count_examples(corpus := self.text(ExitStack()), labels=False)
            inputs["corpus"] = digest(corpus)
        # Stored digests may predate these, so they count only where they differ from what was done then.
        earlier = {name: STAGE[name] for name in ("sampled_softmax", "start_share", "mask_split")}
        earlier["dev_mask_rate"] = reading.mask_rate
        unset = [name for name, value in earlier.items() if getattr(reading, name) == value]
        how = reading.model_dump(mode="json", exclude={*NOT_OF_A_STAGE, *RUNTIME_SETTINGS, *NOT_STORED, *unset})
        unread = [self.reads_corpus and reading.stream and reading.train, reading.general_dev is None]
        unread += filter(None, [self.reads_corpus and self.settings.select, self.settings.total_minutes])
        inputs["pretraining"] = settings_digest(inputs.get("pretraining"), how, unread)
        plain = {name: field.default for name, field in ReadSettings.model_fields.items()}
        own = reading.model_copy(update={**plain, "train": [str(self.folder / STAGE_TEXT)], "stream": False})

        def train(settings: PretrainSettings, recorded: dict[str, Any]) -> Run:
            return self._train(with_stored_settings(settings, "pretrain"), recorded, minutes)

        return RunSpec(self.folder, "pretrain", own, train, inputs, self.start, long=True)

    def _train(self, given: PretrainSettings, recorded: dict[str, Any], minutes: Callable[["Stage"], Any]) -> Run:
        processes = current_processes()
        with ExitStack() as cleanup:
            text = self.text(cleanup)
            settings = given.model_copy(update={"max_minutes": given.max_minutes or minutes(self)})
            settings = pretraining.with_minutes_as_tokens(settings, text)
            recorded = recorded | processes.broadcast(self._write(text, settings) if processes.is_main_process else {})
        chosen = [name for name in ("max_minutes", "max_tokens") if getattr(settings, name) != getattr(given, name)]
        return pretrain_here(settings, recorded, chosen)

    @cached_property
    def size(self) -> float:
        """About how many tokens the stage's text holds. Of a stream, that is the part which will be read."""
        given = pretraining.given_tokens(self.reading, self.tokens.max_length) or 0
        return given if self.reads_corpus and self.reading.stream else token_count(self.text(ExitStack()), self.tokens)

    def selected_tokens(self, settings: PretrainSettings) -> int | None:
        """Return how much of the corpus to keep, or None if the budget has room for all of it."""
        is_by_epochs = self.reading.epochs and not (self.reading.max_tokens or self.reading.max_steps)
        if not (self.reads_corpus and self.settings.select) or is_by_epochs:
            return None
        wanted = pretraining.tokens_to_select(settings, self.setup.pretrained, self.tokens.max_length)
        return wanted if self.size > wanted else None

    def planned_tokens(self, documents: int) -> float:
        """Return the tokens that it reads where no --total-minutes decides. `documents` are those of its text."""
        size, block = (
            self.selected_tokens(self.reading) or self.size,
            min(self.size / documents, self.tokens.max_length),
        )
        return pretraining.planned_tokens(self.reading, self.setup.pretrained, max(1, size * (1 - SHARE)), block)

    def _write(self, text: Split, settings: PretrainSettings) -> dict[str, Any]:
        """The stage's recipe names this file, so it repeats the stage on just the same text."""
        others = (example for name, split in self.setup.splits.items() if name != "train" for example in split)
        cleaner, recorded = Decontaminator(others), {}
        cleaned = replace(text, read=lambda: (replace(x, text=left) for x in text if (left := cleaner(x.text))))
        kept: Any = cleaned
        if wanted := self.selected_tokens(settings):
            selection = most_like(cleaned, self.task_text, self.tokens, wanted)
            kept, recorded = selection.documents, {"selection": selection.record()}
        with atomic_file(self.folder / STAGE_TEXT) as partial, gzip.open(partial, "wt", 1, encoding="utf-8") as file:
            file.writelines(json_line({"text": example.text}) for example in kept)
        removed = cleaner.removed
        if removed.words == removed.of_words:
            raise TlkitError(f"All of {text.name} is dev or test text, so none is left to pretrain on.")
        say(
            f"Removed dev and test text: {removed.words:,} of {removed.of_words:,} words, in {removed.places:,} places."
        )
        if recorded:
            say(f"The corpus is larger than the budget. Keeping {selection_line(recorded['selection'])}.")
        return recorded | {"removed": asdict(removed)}
