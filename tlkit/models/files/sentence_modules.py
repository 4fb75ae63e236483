"""The files by which a checkpoint is one of sentence-transformers': finding them, and saving them with a run."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from tlkit.console import warn
from tlkit.errors import TlkitError, first_line, quoted
from tlkit.files import read_json, write_json

MODULES, SETTINGS, ENCODER_SETTINGS = "modules.json", "config_sentence_transformers.json", "sentence_bert_config.json"
OLD_FAMILIES = ("roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")  # each named that last file
WEIGHTS = "model.safetensors"
SENTENCE_FILES = [MODULES, SETTINGS, ENCODER_SETTINGS, "[0-9]_[A-Z]*/config.json", f"[0-9]_[A-Z]*/{WEIGHTS}"]
LIBRARY = "sentence_transformers.models."  # Every release of that library knows its modules by these names.


def _find(model: str, name: str, revision: str | None) -> Path | None:
    """A folder is read without transformers, which an export does without."""
    if Path(model).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    from tlkit.models.files.hub import find_file, opening

    with opening(model):
        return find_file(model, name, revision)


@dataclass(frozen=True)
class Module:
    type: str
    path: str

    @property
    def kind(self) -> str:
        return self.type.rpartition(".")[2]


@dataclass(frozen=True)
class SentenceModules:
    """The modules of the checkpoint `name`, in their order. A plain checkpoint has none."""

    name: str
    revision: str | None
    modules: list[Module]

    @classmethod
    def of(cls, name: str, revision: str | None) -> "SentenceModules":
        path = _find(name, MODULES, revision)
        try:
            modules = [Module(str(x["type"]), str(x["path"]).strip("/")) for x in (read_json(path) if path else [])]
        except (KeyError, TypeError) as error:
            raise TlkitError(f"{path} is damaged: each module needs a type and a path.") from error
        if outside := [module.path for module in modules if ".." in PurePosixPath(module.path).parts]:
            raise TlkitError(f"{path} names the folder {quoted(outside[0])}, which is outside the checkpoint.")
        return cls(name, revision, modules)

    @property
    def has_pooling(self) -> bool:
        return any(module.kind == "Pooling" for module in self.modules)

    def encoder_folder(self) -> str | None:
        """Return the folder of the encoder, where an old checkpoint has it in one of its own."""
        if not self.modules or not (path := self.modules[0].path) or self.file("", "config.json"):
            return None
        if Path(self.name).is_dir():
            return str(Path(self.name, path))
        from huggingface_hub import snapshot_download

        return str(Path(snapshot_download(self.name, revision=self.revision, allow_patterns=f"{path}/*"), path))

    def file(self, folder: str, *names: str) -> Path | None:
        paths = (_find(self.name, str(PurePosixPath(folder, name)), self.revision) for name in names)
        return next(filter(None, paths), None)

    def config(self, folder: str, *names: str) -> dict[str, Any]:
        return read_json(path) if (path := self.file(folder, *names)) else {}

    def weights(self, module: Module) -> dict[str, np.ndarray]:
        """Return a module's weights in fp32. An export's open without PyTorch."""
        if not (path := self.file(module.path, WEIGHTS, "pytorch_model.bin")):
            return {}
        try:
            if not Path(self.name, "export.json").is_file():
                from transformers.modeling_utils import load_state_dict

                return {name: x.float().contiguous().numpy() for name, x in load_state_dict(str(path)).items()}
            return load_file(path)
        except (OSError, ValueError, SafetensorError) as error:
            raise TlkitError(f"{path} is damaged: {first_line(error)}") from error

    @property
    def settings(self) -> dict[str, Any]:
        return self.config("", SETTINGS)

    @property
    def encoder_settings(self) -> dict[str, Any]:
        names = (ENCODER_SETTINGS, *(f"sentence_{family}_config.json" for family in OLD_FAMILIES))
        return self.config(self.modules[0].path, *names)

    def save(self, folder: Path, window: int, layers: int) -> None:
        """Write the modules beside an encoder in `folder`, of which the library is to read so many `layers`."""
        if not self.has_pooling:
            return
        if foreign := [module.type for module in self.modules if not module.type.startswith("sentence_transformers.")]:
            warn(f"{self.name} has the module {quoted(foreign[0])}, which is code, so its modules are not saved.")
            return
        listed = []
        for at, module in enumerate(self.modules):
            path = f"{at}_{module.kind}" if at else ""
            listed.append({"idx": at, "name": str(at), "path": path, "type": module.type})
            if at and (config := self.config(module.path, "config.json")):
                write_json(folder / path / "config.json", config)
            if at and module.kind not in ("Pooling", "Normalize") and (tensors := self.weights(module)):
                save_file(tensors, folder / path / WEIGHTS, {"format": "pt"})
        write_json(folder / MODULES, listed)
        own = self.encoder_settings
        own["max_seq_length"] = own.get("max_seq_length") or window
        stored = read_json(folder / "config.json") if (folder / "config.json").is_file() else {}  # An adapter has none.
        if stored.get("num_hidden_layers", layers) != layers or "config_args" in own:
            own["config_args"] = own.get("config_args", {}) | {"num_hidden_layers": layers}
        write_json(folder / ENCODER_SETTINGS, own)
        if self.settings:
            write_json(folder / SETTINGS, self.settings)

    def save_as_embedder(self, folder: Path, window: int, layers: int, width: int, prompts: dict[str, str]) -> None:
        """Write modules whose vectors have a length of 1. A checkpoint with no pooling gets the mean."""
        self.save(folder, window, layers)
        listed = read_json(folder / MODULES) if self.has_pooling else []
        kinds = [] if listed else ["Transformer", "Pooling"]
        if kinds:
            pooling = {"word_embedding_dimension": width, "pooling_mode_mean_tokens": True}
            write_json(folder / "1_Pooling" / "config.json", pooling)
        kinds += [] if listed and self.modules[-1].kind == "Normalize" else ["Normalize"]
        for at, kind in enumerate(kinds, len(listed)):
            listed.append({"idx": at, "name": str(at), "path": f"{at}_{kind}" * bool(at), "type": LIBRARY + kind})
        write_json(folder / MODULES, listed)
        own, settings = (self.encoder_settings, self.settings) if self.has_pooling else ({}, {})
        own.pop("config_args", None)  # It only stepped around a pooling layer, which this encoder lacks.
        write_json(folder / ENCODER_SETTINGS, own | {"max_seq_length": window})
        named = (settings.get("prompts") or {}) | prompts
        write_json(folder / SETTINGS, settings | {"prompts": named, "similarity_fn_name": "cosine"})
