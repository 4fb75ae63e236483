"""A checkpoint's configuration and tokenizer, which open at once, and its weights, which load when asked."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers.utils import cached_file, logging

from tlkit.data.tokens import Tokens
from tlkit.errors import TlkitError, first_line, listing
from tlkit.reports.record import RECORD, model_folder, read_record

Head = Literal["sequence", "token", "mlm", "none"]

AUTO_CLASSES = {
    "sequence": "AutoModelForSequenceClassification",
    "token": "AutoModelForTokenClassification",
    "mlm": "AutoModelForMaskedLM",
    "none": "AutoModel",
}
ARCHITECTURE_HEADS: dict[str, Head] = {
    "ForSequenceClassification": "sequence",
    "ForTokenClassification": "token",
    "ForMaskedLM": "mlm",
    "ForPreTraining": "mlm",
}
USUAL_LENGTH = 512


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide its load reports: tlkit checks the same things, and says what matters in one line."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


class Checkpoint:
    def __init__(self, name: str) -> None:
        self.local = Path(name).is_dir()
        self.name = str(model_folder(Path(name))) if self.local else name
        if self.local and not (Path(self.name) / "config.json").is_file():
            raise TlkitError(f"{name} has no config.json, so it is not a model, or its run has not finished.")
        with self._opening():
            self.config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            # A run that was put on the Hub keeps its record, and with it its window length.
            record = self.file(RECORD)
            self.revision = None if self.local else Path(cached_file(self.name, "config.json")).parent.name
        self.record = read_record(record.parent) if record else {}
        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise TlkitError(f"{name} has no fast tokenizer (tokenizer.json), which aligning words needs.")
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):  # transformers makes up an empty one
            raise TlkitError(f"{name} has no tokenizer files. Save the tokenizer in the same folder as the model.")
        if self.config.is_encoder_decoder or self.tokenizer.pad_token_id is None:
            raise TlkitError(f"{name} is a {self.config.model_type} model. tlkit needs an encoder such as BERT.")

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            with quiet_transformers():
                yield
        except (OSError, ValueError, HFValidationError, SafetensorError) as error:
            remedy = "" if self.local else " Give a folder, or a full Hub name such as google-bert/bert-base-cased."
            raise TlkitError(f"Can't open the model {self.name}: {first_line(error)}{remedy}") from error

    def file(self, name: str) -> Path | None:
        found = cached_file(
            self.name,
            name,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )
        return Path(found) if found else None

    @property
    def head(self) -> Head:
        """The head that the checkpoint was saved with."""
        architecture = (self.config.architectures or [""])[0]
        return next((head for end, head in ARCHITECTURE_HEADS.items() if architecture.endswith(end)), "none")

    @property
    def labels(self) -> list[str]:
        return [str(self.config.id2label[index]) for index in range(self.config.num_labels)]

    def length_limit(self) -> int:
        """The longest window. Many tokenizers state none, and RoBERTa's first positions are not for tokens."""
        positions = getattr(self.config, "max_position_embeddings", None)
        if positions is None or positions < 1:
            return min(self.tokenizer.model_max_length, USUAL_LENGTH)
        with torch.device("meta"), self._opening():
            skeleton = transformers.AutoModel.from_config(copy.deepcopy(self.config))
        table = getattr(getattr(skeleton, "embeddings", None), "position_embeddings", None)
        reserved = getattr(table, "padding_idx", None)
        return positions if reserved is None else positions - reserved - 1

    def tokens(self, max_length: int | None, default: int = USUAL_LENGTH) -> Tokens:
        limit = self.length_limit()
        if max_length is not None and max_length > limit:
            raise TlkitError(f"--max-length {max_length} is more than {self.name} can read. Its limit is {limit}.")
        return Tokens(self.tokenizer, max_length or min(default, limit))

    def load(self, head: Head, *, may_be_new: bool = False, **changes: Any) -> Any:
        """The model in fp32, with `changes` to its config. Only with `may_be_new` can its head lack weights."""
        config = copy.deepcopy(self.config)
        for name, value in changes.items():
            setattr(config, name, value)
        with self._opening():
            model, report = getattr(transformers, AUTO_CLASSES[head]).from_pretrained(
                self.name,
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                trust_remote_code=False,
            )
        absent = {*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}
        prefix = "" if model.base_model is model else model.base_model_prefix + "."
        encoder = {name for name in absent if name.startswith(prefix) and "pooler" not in name}
        if lacking := encoder if may_be_new or head == "none" else absent:
            raise TlkitError(f"{self.name} lacks weights that this job needs: {listing(sorted(lacking), 3)}.")
        return model

    def dropout_changes(self, rate: float | None) -> dict[str, float]:
        """Config changes that set every dropout rate, whatever this model calls them."""
        if rate is None:
            return {}
        rates = self.config.to_dict().items()
        return {name: rate for name, value in rates if "dropout" in name and type(value) in (int, float)}
