"""A task's own PyTorch module in the place of one of transformers' models: its checkpoint, and its network."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn

from tlkit.data.text.tokens import serialised
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError
from tlkit.files import checksum, write_json
from tlkit.models.batch import Batch, as_batch
from tlkit.models.fast.dropout import Dropout
from tlkit.models.fast.linear import keep_freed_memory
from tlkit.models.files.hub import opening
from tlkit.models.files.sentence_modules import SentenceModules
from tlkit.models.network import Network
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import HeadSpec, is_own
from tlkit.reports.record import Record, model_folder, read_record

WEIGHTS = "model.safetensors"
LONGEST = 2**16  # tokens in a window
CONFIG = {"model_type": "tlkit-own", "num_hidden_layers": 0, "is_encoder_decoder": False}


class OwnCheckpoint(PretrainedModel):
    """The run in the folder `name`, or nothing yet. A new `vocabulary` takes the place of that run's."""

    def __init__(self, name: str | None, vocabulary: Tokenizer | None = None) -> None:
        if name and not is_own(name):
            raise TlkitError(f"{name} is no run of a task that trains from scratch. Leave --model out for new weights.")
        self.folder = model_folder(Path(name)) if name else None
        self.name = self.source = str(self.folder or "New weights")
        self.local, self.revision, self.adapter, self.new_weights = bool(name), None, None, set()
        self.config, self.record = SimpleNamespace(**CONFIG), read_record(self.folder) if self.folder else Record()
        self.sentence_modules, self._tokenizer_length = SentenceModules(self.name, None, []), LONGEST
        with opening(self.name):
            stored = self.folder and transformers.PreTrainedTokenizerFast.from_pretrained(self.folder)
        self.stored_vocabulary: dict[str, int] = stored.get_vocab() if stored else {}
        self.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary) if vocabulary else stored
        self.tokenizer.backend_tokenizer.encode_special_tokens = True  # A text that spells one out is still text.

    @property
    def head(self) -> str:
        return "own"

    @property
    def labels(self) -> list[str]:
        return self.record.outputs or self.record.labels

    def check_suits(self, head: HeadSpec) -> None:
        if head != "own":
            raise TlkitError(f"{self.name} holds a model of its own task, which this job can't use.")

    def fingerprint(self) -> str:
        total = zlib.crc32(serialised(self.tokenizer))
        return f"{checksum(self.folder / WEIGHTS, total) if self.folder else total:08x}"

    def length_limit(self) -> int:
        return LONGEST

    def dropout_changes(self, rate: float | None) -> dict[str, float]:
        return {}

    def tensors(self) -> dict[str, torch.Tensor]:
        with opening(self.name):
            return load_file(self.folder / WEIGHTS) if self.folder else {}


class OwnModel(nn.Module):
    """Gives a module the few members of transformers' models that the engine uses."""

    def __init__(self, module: nn.Module, collate: Callable[[Sequence[Window]], dict[str, np.ndarray]]) -> None:
        super().__init__()
        self.base_model, self.collate, self.config = module, collate, SimpleNamespace(**CONFIG)

    def num_parameters(self, only_trainable: bool = False) -> int:
        return sum(tensor.numel() for tensor in self.parameters() if tensor.requires_grad or not only_trainable)

    def save_pretrained(self, folder: Path, state_dict: Any = None) -> None:
        tensors = {name: x.detach().cpu().contiguous().clone() for name, x in self.base_model.state_dict().items()}
        save_file(tensors, folder / WEIGHTS)
        write_json(folder / "config.json", CONFIG)


class OwnNetwork(Network):
    """Runs the task's `collate` and its `module`."""

    pass_cost = 4  # Such models are small, so the start of a pass costs more beside its arithmetic.

    def __init__(self, model: OwnModel, head: HeadSpec, layers: Sequence[int] = ()) -> None:
        nn.Module.__init__(self)
        self.model = model
        keep_freed_memory()
        for module in model.modules():
            module.__class__ = Dropout if type(module) is nn.Dropout else type(module)

    @property
    def module(self) -> Any:
        return self.model.base_model

    def collate(self, windows: Sequence[Window]) -> Batch:
        lengths = [len(window.ids) for window in windows]
        return as_batch(self.model.collate(windows), lengths, max(lengths))

    def forward(self, batch: Batch) -> torch.Tensor:
        return self.module(batch)

    def for_inference(self, dtype: torch.dtype) -> None:
        self.requires_grad_(False)
