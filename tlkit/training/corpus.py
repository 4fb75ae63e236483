"""Reading the text that `pretrain` and `adapt` pretrain on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

from tlkit.data.content import derived
from tlkit.data.examples import Example, Split, chunks
from tlkit.data.reader import Reader
from tlkit.data.splits.corpus import corpus_files, spooled
from tlkit.data.splits.holdout import SHARE
from tlkit.data.text.documents import documents
from tlkit.data.text.language import text_sample
from tlkit.data.text.tokens import Tokens
from tlkit.errors import TlkitError, first_line
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.language_models.settings import PretrainSettings
from tlkit.training.pretraining import given_tokens

STREAMED_FOR_LIKE = 10  # times the budget, to choose from
SAMPLED_FILES, SAMPLED_TEXTS = 50, 400


def read_corpus(settings: PretrainSettings, tokens: Tokens, cleanup: ExitStack) -> Split:
    """Return the documents of --train: with --stream, as many as the budget can use."""
    reader, parts = replace(text_reader(settings), streams=settings.stream), []
    budget = (given_tokens(settings, tokens.max_length) or 0) * (1 if settings.like is None else STREAMED_FOR_LIKE)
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
    joined = derived(lambda: (example for part in parts for example in part), [part.read for part in parts], "joined")
    return Split(name, joined, found_in)


def corpus_sample(settings: PretrainSettings) -> list[str]:
    """Return some texts of each source of --train, by which to tell its language."""
    reader, texts = replace(text_reader(settings), streams=settings.stream), list[Example]()
    for source in settings.train:
        with _streaming(source) if settings.stream else nullcontext():
            files = list(corpus_files(source))
            files = files[:: -(-len(files) // SAMPLED_FILES) or 1]
            for file in files:
                texts += islice(
                    reader.read(file, labels=False, name="train", split="train"), SAMPLED_TEXTS // len(files)
                )
    return text_sample(texts)


def text_reader(settings: PretrainSettings) -> Reader:
    return replace(Reader.of(Mlm.label_kind, settings), documents=settings.unit is None)


def sample_reader(settings: PretrainSettings) -> Reader:
    """Return the reader of --like, whose file need not have the corpus's format or columns."""
    return Reader(Mlm.label_kind, encoding=settings.encoding)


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
