"""Tasks that bring their own PyTorch module and their own vocabulary."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from tlkit.config.fields import OptionalModelName, Settings, flag
from tlkit.config.transfer import TransferSettings
from tlkit.console import say
from tlkit.data.examples import Split
from tlkit.data.text.windows import Window
from tlkit.errors import TlkitError
from tlkit.tasks.base.task import Task
from tlkit.tasks.parts.training import Training

if TYPE_CHECKING:
    import torch
    from tokenizers import Tokenizer

    from tlkit.models.own import OwnCheckpoint
    from tlkit.models.stored import HeadSpec


class ScratchOptions(Settings):
    model: OptionalModelName = Field(None, description="An earlier run to start from. Default: new weights.")
    reset: Literal["none", "embeddings", "inner"] = Field(
        "none", description="What not to take from --model: its embeddings, or the layers between them."
    )
    vocabulary_size: int = Field(8000, ge=300, description="The most tokens that byte-pair encoding learns.")
    dropout: float = Field(0.1, ge=0, lt=1, description="Every dropout rate.")
    epochs: int = Field(10, ge=1, description="Passes over the training data.")
    batch_size: int = Field(64, ge=1, description="Windows in one optimizer step.")
    learning_rate: float = Field(1e-3, gt=0, description="The peak learning rate.")
    adam_beta2: float = Field(0.98, ge=0, lt=1, description="AdamW's second beta.")
    patience: int = Field(0, ge=0, description="Stop after this many dev scores with no gain; 0 never stops.")
    refit: bool = Field(False, description="Without --dev: score a pilot run on held-out rows, then train on all.")

    @model_validator(mode="after")
    def _trains_every_layer(self) -> Self:
        for name, field in TransferSettings.model_fields.items():
            if getattr(self, name, field.default) != field.default:
                raise ValueError(f"{flag(name)} is for transformers' models, and this task has its own.")
        if self.reset != "none" and self.model is None:
            raise ValueError("--reset needs --model, the run to start from.")
        return self


class FromScratchTraining(Training):
    task: FromScratch
    commands = ("finetune", "check", "search")
    refused_settings = tuple(TransferSettings.model_fields)
    follows_model_size = False

    def reopen(self, runtime: Any, pretrained: Any) -> Any:
        self.task.reset = "none"  # That was for the run that training started from.
        with runtime.own_randomness(0):
            return runtime.network(self.task.load_model(pretrained), self.task.head)

    def open_model(self, settings: Any, train: Split) -> OwnCheckpoint:
        from tlkit.models.own import OwnCheckpoint

        return OwnCheckpoint(settings.model, self.task.vocabulary(train, settings.vocabulary_size))


class FromScratch(Task):
    """A task with a module of its own. A subclass gives `build` and `collate`, beside what any task has.

    In training, the module takes a batch and returns one loss for each position of its windows. In `run`, it is
    `network.module`. Its embeddings of the vocabulary are the tensors whose names begin with `embedding.`.
    """

    head: ClassVar[HeadSpec] = "own"
    activation = None
    Options: ClassVar[type[Settings]] = ScratchOptions
    architecture: ClassVar[tuple[str, ...]] = ()  # the options that must be those of a run to start from
    dropout, reset = 0.0, "none"
    training = FromScratchTraining()

    @classmethod
    def special_tokens(cls, train: Split) -> list[str]:
        """List the tokens that come first in the vocabulary, and that no text is turned into."""
        return ["<pad>", "</s>"]

    @classmethod
    def texts(cls, train: Split) -> Iterable[str]:
        """Yield the texts to learn the vocabulary from."""
        return (text for x in train for text in (x.text, x.pair, x.label) if isinstance(text, str))

    @classmethod
    def vocabulary(cls, train: Split, size: int) -> Tokenizer:
        """Learn a tokenizer. By default it is byte-pair encoding over bytes, which can spell any text."""
        from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
        options: dict[str, Any] = {
            "special_tokens": cls.special_tokens(train),
            "initial_alphabet": pre_tokenizers.ByteLevel.alphabet(),
        }
        trainer = trainers.BpeTrainer(vocab_size=size, min_frequency=2, show_progress=False, **options)
        tokenizer.train_from_iterator(cls.texts(train), trainer)
        return tokenizer

    def build(self) -> torch.nn.Module:
        """Return the module with new weights, for this task's options and `self.tokens`."""
        raise NotImplementedError

    def collate(self, windows: Sequence[Window]) -> dict[str, np.ndarray]:
        """Return the arrays of a batch. For training they include `targets`."""
        raise NotImplementedError

    def _configure(self, settings: Mapping[str, Any]) -> None:
        super()._configure(settings)
        self.dropout = settings.get("dropout", self.dropout)

    def changed(self, **attributes: Any) -> Self:
        """Return a copy with other attributes, for `variants`."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def load_model(self, pretrained: Any, **changes: Any) -> Any:
        from tlkit.models.own import OwnModel

        module, stored = self.build(), pretrained.tensors()
        if stored:
            module.load_state_dict(self._inherited(pretrained, stored, module.state_dict()))
        return OwnModel(module, self.collate)

    def _inherited(self, pretrained: OwnCheckpoint, stored: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """Return the weights to start with. A token that both vocabularies have keeps its embedding."""
        tables = {name for name in new if name.startswith("embedding.")}
        record = pretrained.record
        before = {name: x for name, x in record.task_options.items() if name in self.architecture}
        changed = {name: x for name, x in before.items() if getattr(self, name) != x}
        shapes = [{name: x.shape[name in tables :] for name, x in tensors.items()} for tensors in (new, stored)]
        if changed or shapes[0] != shapes[1]:
            changed |= {"max_length": record.max_length} if record.max_length != self.tokens.max_length else {}
            flags = " ".join(f"{flag(name)} {x}" for name, x in changed.items()) or "another task or other sizes"
            raise TlkitError(f"{pretrained.name} has other layers than this job builds. It had {flags}.")
        vocabulary, old = self.tokens.tokenizer.get_vocab(), pretrained.stored_vocabulary
        shared = [] if self.reset == "embeddings" else sorted(vocabulary.keys() & old.keys())
        for name in tables:
            new[name][[vocabulary[token] for token in shared]] = stored[name][[old[token] for token in shared]]
        if shared and vocabulary != old:
            say(f"Keeping the embeddings of {len(shared):,} of {len(vocabulary):,} tokens.")
        return new | ({} if self.reset == "inner" else {name: x for name, x in stored.items() if name not in tables})

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return outputs.float()
