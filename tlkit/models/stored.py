"""What a task reads of a stored model, whether that is a checkpoint or an export. This needs no PyTorch."""

from pathlib import Path
from typing import Any

from tlkit.data.text.tokens import Tokens, tokens_of
from tlkit.errors import TlkitError
from tlkit.models.files.sentence_modules import SentenceModules
from tlkit.reports.record import Record, model_folder, read_record

HeadSpec = str | type[Any]  # a name in `heads/table.py`, a subclass of `Head`, or "own" for a whole module

ARCHITECTURE_HEADS = {
    "ForSequenceClassification": "sequence",
    "ForTokenClassification": "token",
    "ForQuestionAnswering": "span",
    "ForQuestionAnsweringSimple": "span",
    "ForMultipleChoice": "multiple_choice",
    "ForMaskedLM": "masked_lm",
    "ForPreTraining": "masked_lm",
}
ACTIVATION_KEYS = ("sbert_ce_default_activation_function", "function_to_apply")  # the second is the pipeline's
USUAL_LENGTH = 512
EXPORT_META = "export.json"


def is_export(name: str) -> bool:
    return Path(name, EXPORT_META).is_file()


def is_own(name: str) -> bool:
    """Tell whether a folder holds a run of a task that brings its own module."""
    return Path(name).is_dir() and read_record(model_folder(Path(name))).head == "own"


def is_static(config: Any) -> bool:
    """Tell whether a model is a table of token vectors, with no layers."""
    return getattr(config, "model_type", "") == "eurobert" and config.num_hidden_layers == 0


def head_name(head: HeadSpec) -> str:
    return head if isinstance(head, str) else head.__name__


def head_of(architectures: list[str] | None, otherwise: str) -> str:
    architecture = (architectures or [""])[0]
    return next((head for end, head in ARCHITECTURE_HEADS.items() if architecture.endswith(end)), otherwise)


class StoredModel:
    name: str
    revision: str | None
    record: Record  # It is empty for other people's checkpoints
    config: Any
    tokenizer: Any

    @property
    def head(self) -> str:
        """The name of the head that the model was saved with."""
        raise NotImplementedError

    @property
    def labels(self) -> list[str]:
        """The names of that head's outputs."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Return a digest of the weights and the tokenizer, wherever they lie."""
        raise NotImplementedError

    def source_fingerprint(self) -> str:
        """Return the same of the checkpoint that it is, or was exported from."""
        return self.fingerprint()

    def own_file(self, name: str) -> Path:
        """Return a file that tlkit stored beside the model."""
        return Path(self.name, name)

    @property
    def sentence_modules(self) -> SentenceModules:
        """Those of sentence-transformers."""
        return SentenceModules.of(self.name, None)

    @property
    def is_embedder(self) -> bool:
        """Whether it says how it makes sentence vectors."""
        return self.sentence_modules.has_pooling

    @property
    def is_decoder(self) -> bool:
        return False

    @property
    def depth(self) -> int:
        return self.config.num_hidden_layers

    @property
    def is_static(self) -> bool:
        return is_static(self.config)

    @property
    def width(self) -> int:
        return self.config.hidden_size

    @property
    def gives_vectors(self) -> bool:
        """Whether it is a classifier or a regressor whose network gives a vector for each text beside its outputs."""
        return False

    def size(self) -> int:
        """Return the bytes of the weights as they are held in memory."""
        raise NotImplementedError

    def length_limit(self) -> int:
        raise NotImplementedError

    def tokens(self, max_length: int | None, default: int = USUAL_LENGTH) -> Tokens:
        limit = self.length_limit()
        if max_length is not None and max_length > limit:
            raise TlkitError(f"--max-length {max_length} is more than {self.name} can read. Its limit is {limit}.")
        return tokens_of(self.tokenizer, max_length or min(default, limit))


def stated_activation(config: Any) -> str | None:
    """Return the function that a classifier's config says to apply to its logits, such as sigmoid, in lower case."""
    of_cross_encoder = (getattr(config, "sentence_transformers", None) or {}).get("activation_fn")
    name = of_cross_encoder or next(filter(None, (getattr(config, key, None) for key in ACTIVATION_KEYS)), None)
    return name and str(name).rpartition(".")[2].lower()
