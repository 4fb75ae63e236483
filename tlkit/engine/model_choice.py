"""Choosing a model where the user has named none. docs/reference/results.md has the measurements behind the choice."""

from typing import Literal, NamedTuple, TypeVar

from tlkit.config.fields import Settings
from tlkit.config.settings import AUTO, DEFAULT_MODEL
from tlkit.console import say, warn
from tlkit.data.text.language import foreign_text, has_english_vocabulary, tokens_in_a_word
from tlkit.models.stored import StoredModel

S = TypeVar("S", bound=Settings)

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_MPNET = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
MULTILINGUAL_FROM, WARNED_FROM = 0.2, 0.05  # as shares of the text that are not English
TOKENS_IN_AN_ENGLISH_WORD = 1.5  # An English vocabulary needs more for most passages in any other language.
FEW_CLASSES = 10  # So few may be sentiments, which MiniLM hardly sees. More are topics or intents, at which it is good.


class Need(NamedTuple):
    """The kind of model that a job is best done with."""

    kind: Literal["encoder", "embedder", "student"] = "encoder"
    classes: int = 0  # that an embedder is to tell apart, if that is known

    def candidates(self, device: str) -> tuple[str, str, str]:
        """Return the English model, the multilingual one, and what speaks for them."""
        if self.kind == "encoder":
            return DEFAULT_MODEL, "FacebookAI/xlm-roberta-base", "a general encoder of base size"
        if self.kind == "student":
            return MINILM, MULTILINGUAL_MINILM, "a small model, as a student should be"
        from tlkit.engine.devices import choose_device

        why = "a sentence embedder" + f", as there are {self.classes:,} classes with few labels or none" * bool(
            self.classes
        )
        if choose_device(device).type == "cuda":
            return "intfloat/e5-base-v2", MULTILINGUAL_MPNET, f"{why}, of base size for the GPU"
        is_few = 0 < self.classes <= FEW_CLASSES
        return "intfloat/e5-small-v2" if is_few else MINILM, MULTILINGUAL_MINILM, f"{why}, small enough for a laptop"


ENCODER = Need()


def chosen_model(need: Need, texts: list[str], device: str) -> str:
    """Return the name of the model for a sample of the text, and say why it is that one."""
    (english, multilingual, why), foreign = need.candidates(device), foreign_text(texts)
    if foreign.share >= MULTILINGUAL_FROM:
        say(f"Chosen: --model {multilingual}, {why}. It is multilingual, as {foreign}.")
        return multilingual
    say(f"Chosen: --model {english}, {why}. It is for English.")
    if foreign.share >= WARNED_FROM:
        warn(
            f"{english} is an English model, and {foreign}. If the non-English text matters, give --model "
            f"{multilingual}."
        )
    return english


def with_model(settings: S, need: Need, texts: list[str]) -> S:
    """Return the settings with a model in place of `auto`."""
    if getattr(settings, "model", None) != AUTO:
        return settings
    return settings.model_copy(update={"model": chosen_model(need, texts, getattr(settings, "device", "cpu"))})


def warn_of_language(model: StoredModel, texts: list[str]) -> None:
    """Warn if the texts are not English and the model's vocabulary is."""
    # Loading the language identifier takes a second, which plainly English text is spared.
    sizes = tokens_in_a_word(model.tokens(None), texts)
    if sum(size > TOKENS_IN_AN_ENGLISH_WORD for size in sizes) > MULTILINGUAL_FROM / 2 * len(sizes):
        foreign = foreign_text(texts)
        if foreign.share >= MULTILINGUAL_FROM and has_english_vocabulary(model.tokenizer):
            warn(f"{model.name} is an English model, and {foreign}. A multilingual --model is likely to do better.")
