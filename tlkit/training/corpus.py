"""Reading the text that `pretrain` and `adapt` pretrain on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from tlkit.data.examples import Example, Split, chunks
from tlkit.data.reader import Reader
from tlkit.data.splits.corpus import corpus_files, spooled
from tlkit.data.splits.holdout import SHARE
from tlkit.data.text.documents import documents
from tlkit.data.text.tokens import Tokens
from tlkit.errors import TlkitError, first_line
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.language_models.settings import PretrainSettings


def read_corpus(settings: PretrainSettings, tokens: Tokens, cleanup: ExitStack) -> Split:
    """Return the documents of --train: with --stream, as many as the budget can use."""
    reader, parts = replace(text_reader(settings), streams=settings.stream), []
    budget = settings.max_tokens or (settings.max_steps or 0) * settings.batch_size * tokens.max_length
    for source in settings.train:
        with _streaming(source) if settings.stream else nullcontext():
            files = [reader.read(file, labels=False, name="train", split="train") for file in corpus_files(source)]
            corpus = documents(files)
            if settings.stream:
                share = budget / (1 - SHARE) / len(settings.train) / len(files)
                corpus = spooled(corpus, _first_documents(files, tokens, share), cleanup)
        parts.append(replace(corpus, name=str(source)) if len(files) > 1 else corpus)
    name, found_in = (
        ", ".join(part.name for part in parts),
        "; ".join(dict.fromkeys(part.description for part in parts)),
    )
    return Split(name, lambda: (example for part in parts for example in part), found_in)


def text_reader(settings: PretrainSettings) -> Reader:
    return replace(Reader.of(Mlm.label_kind, settings), documents=settings.unit is None)


@contextmanager
def _streaming(source: Any) -> Iterator[None]:
    try:
        yield
    except TlkitError:
        raise
    except Exception as error:  # datasets and its HTTP client raise a dozen unrelated kinds
        raise TlkitError(f"Streaming {source} failed: {first_line(error)} Run the command again.") from error


def _first_documents(splits: list[Split], tokens: Tokens, budget: float) -> Iterator[Example]:
    for split in splits:
        with ExitStack() as cleanup:
            yield from documents([spooled(split, _first(split, tokens, budget), cleanup)])


def _first(split: Split, tokens: Tokens, budget: float) -> Iterator[Example]:
    for examples in chunks(split):
        yield from examples
        budget -= sum(map(len, tokens.texts([example.text for example in examples])))
        if budget <= 0:
            return
