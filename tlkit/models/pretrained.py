"""A checkpoint's configuration and tokenizer, which open at once, and its weights, which load when asked."""

import copy
import re
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from accelerate.utils import patch_environment
from safetensors.torch import load_file

from tlkit.console import say, warn
from tlkit.data.text.tokens import serialised
from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import checksum
from tlkit.models.files import adapter
from tlkit.models.files.adapter import Adapter
from tlkit.models.files.hub import check_reachable, find_file, opening
from tlkit.models.files.pretrained_files import (
    WEIGHT_FILES,
    check_embeddings,
    open_config,
    stored_tensors,
    trained_tensors,
)
from tlkit.models.files.sentence_modules import MODULES, SentenceModules
from tlkit.models.files.tokenizer_files import open_tokenizer
from tlkit.models.heads.head import HEAD_WEIGHTS, Head, HeadedModel
from tlkit.models.heads.mean_pooling import MARK, take_pooling_layer_off, without_pooling_layer
from tlkit.models.heads.table import DECODER, ENCODER, ENCODER_DECODER, MODULE_HEADS, WRAPPED, module_head, runner
from tlkit.models.stored import USUAL_LENGTH, HeadSpec, StoredModel, head_name, head_of, is_export, is_own
from tlkit.reports.record import RECORD, Record, model_folder, read_record

EXAMPLES = {ENCODER: "BERT", DECODER: "GPT-2", ENCODER_DECODER: "T5"}
# DeBERTa's checkpoints store their masked language model's head under names that transformers does not read.
STORED_AS = {"cls.predictions.transform.": "lm_predictions.lm_head.", "cls.predictions.": "lm_predictions.lm_head."}


_RESERVED_POSITIONS: dict[tuple[type, str], int] = {}  # for each config, as a job asks often and a skeleton takes long


class LacksWeights(TlkitError):
    pass


class PretrainedModel(StoredModel):
    """A model or an adapter. `name` is what was asked for, and `source` the model that holds the weights.

    An encoder-decoder is refused unless the job can use one, and says so with `seq2seq`.
    """

    _has_warned = False

    def __init__(
        self, name: str, trust_remote_code: bool = False, revision: str | None = None, *, seq2seq: bool = False
    ) -> None:
        self.local, self._trust = Path(name).is_dir(), trust_remote_code
        self.name = str(model_folder(Path(name))) if self.local else name
        self.new_weights: set[str] = set()  # those of the model that was last loaded which the checkpoint lacks
        if is_export(name):
            raise TlkitError(f"{name} is an export, and this job needs the model that it was made from. Name that.")
        if is_own(name):
            raise TlkitError(f"{name} holds a model of its own task, and this job needs one of transformers'.")
        if self.local and revision:
            raise TlkitError(f"--revision is for a model on the Hub, and {name} is a folder.")
        with opening(self.name):
            if not self.local:
                check_reachable(name, ["config.json", adapter.CONFIG, MODULES], revision)
            self.adapter = self._find_adapter(revision)
            files = [] if self.local else [adapter.CONFIG] if self.adapter else ["config.json", MODULES]
            first = next(filter(None, (find_file(name, file, revision) for file in files)), None)
            # Every later file comes from the same commit, even if the repository changes meanwhile.
            self.revision = first.parent.name if first else None
            self.source = self.adapter.base if self.adapter else self.name
            self._revision = self.adapter.revision if self.adapter else self.revision
            is_nested = not self.file("config.json")
            if is_nested and (encoder := SentenceModules.of(self.source, self._revision).encoder_folder()):
                self.sentence_modules = SentenceModules.of(*self._holder(MODULES))
                self.source, self._revision = encoder, None
            if Path(self.source).is_dir() and not self.file("config.json"):
                raise TlkitError(f"{self.source} has no config.json: it is not a model, or its run has not finished.")
            # An adapter may bring a configuration and a tokenizer, or leave them to its model.
            stored = open_config(*self._holder("config.json"), trust_remote_code)
            self.config = without_pooling_layer(stored)
            self._has_pooling_layer = stored is not self.config
            # A run that was put on the Hub keeps its record, and with it its window length.
            record = find_file(self.name, RECORD, self.revision)
            self.record = read_record(record.parent) if record else Record()
            self._check_code()
            self.tokenizer = open_tokenizer(*self._holder("tokenizer_config.json"), trust_remote_code, self.config)
            may_rank = self.head == "sequence" and not self.record and self.sentence_modules.modules
            if may_rank and (activation := self.sentence_modules.settings.get("activation_fn")):
                self.config.sentence_transformers = {"activation_fn": activation}  # where older releases have it
        self._tokenizer_length = self.tokenizer.model_max_length
        if self.adapter:
            self._describe_adapted(self.adapter)
        if (self.adapter or self.record.head) and (labels := self.record.outputs or self.record.labels):
            self.config.id2label = dict(enumerate(labels))
            self.config.label2id = {label: index for index, label in enumerate(labels)}
        check_embeddings(name, self.tokenizer, self.config)
        if self.is_decoder and self.tokenizer.pad_token_id is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        if self.is_decoder and getattr(self.config, "pad_token_id", None) is None:
            self.config.pad_token_id = self.tokenizer.pad_token_id  # by which its classifier finds the last token
        if self.tokenizer.pad_token_id is None:
            raise TlkitError(f"{name} has no padding token, which tlkit needs.")
        if self.config.is_encoder_decoder and not seq2seq:
            raise self._unsuited("sequence")

    def _check_code(self) -> None:
        """Refuse to run a checkpoint's own architecture as a stock one, unless it is a run that was trained so."""
        if not (classes := getattr(self.config, "auto_map", None)) or self._trust:
            return
        files = [f"{str(name).rpartition('--')[2].partition('.')[0]}.py" for name in classes.values()]
        if not self.record or any(map(self.file, files)):
            raise TlkitError(f"{self.name} comes with code of its own. Read that code, and pass --trust-remote-code.")

    @cached_property
    def sentence_modules(self) -> SentenceModules:
        """Those of sentence-transformers. Asking the Hub for them takes a request that few jobs need."""
        with opening(self.name):
            return SentenceModules.of(*self._holder(MODULES))

    @property
    def stated_length(self) -> int:
        """The window that the checkpoint's tokenizer came with, up to the model's limit."""
        return min(self._tokenizer_length, self.length_limit())

    @classmethod
    def of(cls, settings: Any, *, seq2seq: bool = False, reads_stacks: bool = False) -> Self:
        opened = cls(settings.model, settings.trust_remote_code, settings.revision, seq2seq=seq2seq)
        if opened.record.stack and not reads_stacks:
            warn(f"{opened.name} holds several encoders, and only the first is read. The others are in its subfolders.")
        return opened

    def _find_adapter(self, revision: str | None) -> Adapter | None:
        config = find_file(self.name, adapter.CONFIG, revision)
        if config and any(find_file(self.name, name, revision) for name in WEIGHT_FILES):
            raise TlkitError(
                f"{self.name} holds both a whole model and an adapter, which may be merged into it already. "
                "Move the adapter's files to a folder of their own, and name the one that you mean."
            )
        return Adapter(self.name, config, revision) if config else None

    def _holder(self, file: str) -> tuple[str, str | None]:
        own = self.adapter and find_file(self.name, file, self.revision)
        return (self.name, self.revision) if own else (self.source, self._revision)

    def _describe_adapted(self, stored: Adapter) -> None:
        if stored.architecture:
            self.config.architectures = [stored.architecture]
        if stored.outputs not in (None, self.config.num_labels):
            self.config.num_labels = stored.outputs

    def file(self, name: str) -> Path | None:
        return find_file(self.source, name, self._revision)

    def fingerprint(self) -> str:
        total = zlib.crc32(serialised(self.tokenizer))
        folders = [Path(name) for name in dict.fromkeys((self.name, self.source)) if Path(name).is_dir()]
        for path in (path for folder in folders for path in sorted(folder.iterdir())):
            if path.suffix in (".safetensors", ".bin"):
                total = checksum(path, total)
        return f"{self.revision or ''}{total:08x}"

    @property
    def head(self) -> str:
        usual = {ENCODER: "none", DECODER: "causal_lm", ENCODER_DECODER: "seq2seq_lm"}[self._shape]
        return self.record.head or head_of(self.config.architectures, usual)

    def own_file(self, name: str) -> Path:
        with opening(self.name):
            return find_file(self.name, name, self.revision) or super().own_file(name)

    @property
    def gives_vectors(self) -> bool:
        return self.head == "sequence" and self.is_plain_encoder and not self.record.task_class

    @property
    def is_plain_encoder(self) -> bool:
        """Whether it is an encoder with layers, whose code is transformers' own."""
        return self._shape == ENCODER and not getattr(self.config, "auto_map", None) and not self.is_static

    @property
    def _shape(self) -> str:
        return ENCODER_DECODER if self.config.is_encoder_decoder else DECODER if self.is_decoder else ENCODER

    @property
    def is_decoder(self) -> bool:
        """Whether it is a decoder alone, as GPT-2 is."""
        kind, names = self.config.model_type, transformers.models.auto.modeling_auto
        causal = kind in names.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and kind not in names.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        return causal and not self.config.is_encoder_decoder and kind != "xlnet"  # XLNet reads in both directions

    def check_suits(self, head: HeadSpec) -> None:
        if self._shape not in runner(head).suits:
            raise self._unsuited(head)
        if self.is_static and head not in ("sequence", "none"):
            raise TlkitError(
                f"{self.name} is a static model, which only classifies, rates and embeds. Name an encoder."
            )
        kind, masked = self.config.model_type, transformers.models.auto.modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        if head == "masked_lm" and kind not in masked and not getattr(self.config, "auto_map", None):
            raise TlkitError(
                f"{self.name} ({kind}) was not pretrained as a masked language model, and has no head for that. "
                "It can be fine-tuned, and it gives vectors."
            )

    def _unsuited(self, head: HeadSpec) -> TlkitError:
        needed = runner(head).suits[0]
        return TlkitError(
            f"{self.name} is {self._shape} ({self.config.model_type}). "
            f"This job needs {needed} such as {EXAMPLES[needed]}."
        )

    @property
    def labels(self) -> list[str]:
        return [str(self.config.id2label[index]) for index in range(self.config.num_labels)]

    def skeleton(self) -> Any:
        """Return the encoder with no weights."""
        with torch.device("meta"), opening(self.name):
            return transformers.AutoModel.from_config(copy.deepcopy(self.config), trust_remote_code=self._trust)

    def size(self) -> int:
        return 4 * self.skeleton().num_parameters()

    def length_limit(self) -> int:
        """Return the longest window. Many tokenizers state none, and RoBERTa's first positions are not for tokens."""
        positions = getattr(self.config, "max_position_embeddings", None)
        if positions is None or positions < 1:
            return min(self.tokenizer.model_max_length, USUAL_LENGTH)
        if (key := (type(self.config), self.config.to_json_string())) not in _RESERVED_POSITIONS:
            table = getattr(getattr(self.skeleton(), "embeddings", None), "position_embeddings", None)
            _RESERVED_POSITIONS[key] = 0 if (padding := getattr(table, "padding_idx", None)) is None else padding + 1
        return positions - _RESERVED_POSITIONS[key]

    def load(
        self, head: HeadSpec, *, may_be_new: bool = False, quiet: bool = False, whole: bool = False, **changes: Any
    ) -> Any:
        """Return the model in fp32, with `changes` to its config.

        Only with `may_be_new` can its head lack weights. With `whole`, as for prediction, none may go unread.
        """
        module = module_head(head)
        with opening(self.name):
            model, absent, unread = self._load(module.built_on if module else str(head), changes)
            self._account_for(model, head_name(head), unread, whole=whole)
            if self.adapter:
                absent -= self._adapt(model, self.adapter)
            prefix = "" if model.base_model is model else model.base_model_prefix + "."
            encoder = {name for name in absent if name.startswith(prefix) and "pooler" not in name}
            if module:
                model, new = self._with_head(model, module.of(model), head_name(head), absent, whole=whole)
                absent = encoder | new
            elif getattr(model.config, MARK, False):
                model = take_pooling_layer_off(model)
        if lacking := encoder if may_be_new or head == "none" else absent:
            raise LacksWeights(f"{self.name} lacks weights that this job needs: {listing(sorted(lacking), 3)}.")
        self.new_weights = absent
        if absent and may_be_new and not quiet:
            layers = sorted({name.rpartition(".")[0] for name in absent})
            say(f"New weights, which {self.name} does not hold: {listing(layers)}.")
        return model

    def _with_head(
        self, model: Any, head: Head, name: str, absent: set[str], *, whole: bool
    ) -> tuple[HeadedModel, set[str]]:
        """Put a head on the model's encoder, with any weights that are stored for it. Name those that are new."""
        holder, revision = self._holder(HEAD_WEIGHTS)
        path = find_file(holder, HEAD_WEIGHTS, revision) if name == self.head else None
        stored, own = load_file(path) if path else {}, head.state_dict()
        fitting = {key: x for key, x in stored.items() if key in own and own[key].shape == x.shape}
        head.load_state_dict(fitting, strict=False)
        self._note_unread(sorted(stored.keys() - own.keys()), type(head).__name__, whole=whole)
        loaded = fitting.keys() | (model.state_dict().keys() - absent if head.built_on != "none" else set())
        return HeadedModel(model.base_model, head), {f"head.{key}" for key in own.keys() - loaded}

    def _account_for(self, model: Any, head: str, unread: set[str], *, whole: bool) -> None:
        """Refuse or name the trained tensors that `model` lacks. Under another head, only the encoder's count."""
        if head != self.head or head == "none" or self.adapter:
            parts = (model.base_model_prefix, *(name for name, _ in model.base_model.named_children()))
            unread = {name for name in unread if name.partition(".")[0] in parts and not name.startswith("pooler.")}
        pooling = f".layer.{self.config.num_hidden_layers}." if self._has_pooling_layer else None
        names = trained_tensors(name for name in unread if not (pooling and pooling in name))
        self._note_unread(names, type(model).__name__, whole=whole)

    def _note_unread(self, names: list[str], reader: str, *, whole: bool) -> None:
        if not names:
            return
        shown = ", ".join(quoted(name, 200) for name in names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
        problem = f"{self.name} holds trained weights that {reader} does not have: {shown}."
        if whole:
            raise TlkitError(f"{problem} Its answers would be wrong without them. To use the rest, fine-tune it.")
        if not self._has_warned:
            warn(f"{problem} They are left out.")
        self._has_warned = True

    def _load(self, head: str, changes: dict[str, Any]) -> tuple[Any, set[str], set[str]]:
        """Return the model, the names of the weights that were drawn at random, and those of the unread ones."""
        config = copy.deepcopy(self.config)
        if self._has_pooling_layer and head == "sequence":
            changes = changes | {MARK: True, "num_hidden_layers": config.num_hidden_layers + 1}
        for name, value in changes.items():
            setattr(config, name, value)
        # Under that option of FSDP's, transformers leaves all processes but the first without weights.
        with patch_environment(fsdp_cpu_ram_efficient_loading="false"):
            model, report = getattr(transformers, WRAPPED[head].auto_class).from_pretrained(
                self.source,
                use_kernels=False,  # On a GPU, transformers would fetch code from the Hub to put in place of layers.
                config=config,
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                trust_remote_code=self._trust,
                revision=self._revision,
            )
        for name, parameter in model.named_parameters():
            # Marian's sinusoids load as trainable, and are not saved.
            if name in (getattr(model, "_keys_to_ignore_on_save", None) or ()):
                parameter.requires_grad_(False)
            # A .bin file keeps the strides of transposed matrices, which fused AdamW would pair with wrong gradients.
            parameter.data = parameter.data.contiguous()
        absent = {*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])}
        unread = set(report["unexpected_keys"])
        return model, absent - self._load_renamed(model, absent, unread), unread

    def _load_renamed(self, model: Any, absent: set[str], unread: set[str]) -> set[str]:
        """Copy in the absent weights that the checkpoint holds under other names, and return the names of those."""
        names = {x.replace(own, stored): x for x in absent for own, stored in STORED_AS.items() if x.startswith(own)}
        if not (renamed := names.keys() & unread):
            return set()
        held = model.state_dict(keep_vars=True)
        tensors = {names[name]: x for name, x in stored_tensors(self.file, renamed.__contains__).items()}
        fitting = {name: x for name, x in tensors.items() if x.shape == held[name].shape}
        model.load_state_dict(fitting, strict=False)
        return {name for name in absent if any(held.get(name) is held[other] for other in fitting)}  # with tied ones

    def _adapt(self, model: Any, stored: Adapter) -> set[str]:
        """Copy the merged weights into `model`, whose head may be another. Gives the names that the adapter held."""
        headed = any(name.startswith(model.base_model_prefix + ".") for name in stored.shapes)
        headed = headed or self.head == "seq2seq_lm"  # T5 has no part by that name
        under = MODULE_HEADS[self.head].built_on if self.head in MODULE_HEADS else self.head
        own = "none" if not headed else "masked_lm" if under == "none" else under
        with torch.random.fork_rng([]):
            merged = stored.merged(self._load(own, {})[0])
        model.base_model.load_state_dict(merged.base_model.state_dict(), strict=False)
        held = model.state_dict()
        fitting = {name: x for name, x in merged.state_dict().items() if name in held and held[name].shape == x.shape}
        model.load_state_dict(fitting, strict=False)
        return fitting.keys() & stored.shapes.keys()

    def dropout_changes(self, rate: float | None) -> dict[str, float]:
        """Return config changes that set every dropout rate, whatever this model calls them."""
        if rate is None:
            return {}
        rates = self.config.to_dict().items()
        return {name: rate for name, value in rates if re.search("dropout|pdrop", name) and type(value) in (int, float)}
