"""A folder that `export` wrote, opened with `tokenizers` and ONNX Runtime alone."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tlkit.console import warn
from tlkit.data.text.windows import Window, separated
from tlkit.errors import TlkitError, first_line
from tlkit.files import check_version, checksum, read_json, read_object
from tlkit.models.stored import EXPORT_META, StoredModel, head_of
from tlkit.reports.record import Record

FORMAT_VERSION = 4
MODEL = "model.onnx"
# Appended to the graph's file, this gives it a second output, as protobuf merges two messages that follow each other.
VECTORS = "model.onnx.vectors"
OF_SENTENCES, OF_TOKENS = "sentence_embedding", "token_embeddings"  # an embedder's outputs, as other tools name them
NO_RUNTIME = "An export runs on ONNX Runtime, which is not installed: pip install onnxruntime"


@dataclass(frozen=True)
class PlainTokenizer:
    """What `Tokens` needs of one of transformers' tokenizers."""

    backend_tokenizer: Tokenizer
    special_tokens_map: dict[str, str]

    def __getattr__(self, name: str) -> int | None:
        if not name.endswith("_token_id"):
            raise AttributeError(name)
        token = self.special_tokens_map.get(name.removesuffix("_id"))
        return None if token is None else self.backend_tokenizer.token_to_id(token)


def _record_of_version_1(name: str, meta: dict[str, Any]) -> dict[str, Any]:
    """The earliest exports had only a few entries of their run's record, among their own."""
    if "labels" not in meta:
        return {}
    warn(f"{name} does not say how its run reads texts, so its answers may differ. Export the run again.")
    return {x: meta[x] for x in meta.keys() & {"format_version", "task", "max_length", "pairs", "thresholds", "labels"}}


class ExportedModel(StoredModel):
    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path(name)
        check_version(read_json(self.folder / EXPORT_META), FORMAT_VERSION, self.folder / EXPORT_META)
        keys = ("task", "revision", "output", "max_length", "int8", "bytes")
        self.meta = meta = read_object(self.folder / EXPORT_META, *keys)
        self.revision = meta["revision"]
        self.config = SimpleNamespace(**{"architectures": None} | read_object(self.folder / "config.json"))
        stored = read_object(self.folder / "tokenizer_config.json")
        try:
            backend = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        except Exception as error:  # tokenizers raises no narrower kind
            raise TlkitError(f"{self.folder / 'tokenizer.json'} is missing or damaged: {first_line(error)}") from error
        self.tokenizer = PlainTokenizer(backend, {x: y for x, y in stored.items() if x.endswith("_token") and y})
        entries = meta["record"] if "record" in meta else _record_of_version_1(name, meta)
        self.record = Record.stored(entries, self.folder / EXPORT_META) if entries else Record()

    @property
    def head(self) -> str:
        return self.record.head or head_of(self.config.architectures, "none")

    @property
    def labels(self) -> list[str]:
        names = getattr(self.config, "id2label", None) or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers' default
        return [str(names[str(index)]) for index in range(len(names))]

    def fingerprint(self) -> str:
        files = sorted(
            x for pattern in (f"{MODEL}*", "*.safetensors", "tokenizer.json") for x in self.folder.rglob(pattern)
        )
        return f"{reduce(lambda total, path: checksum(path, total), files, 0):08x}"

    def source_fingerprint(self) -> str:
        return self.meta.get("source_fingerprint") or self.fingerprint()

    @property
    def gives_vectors(self) -> bool:
        return (self.folder / VECTORS).is_file()

    @property
    def depth(self) -> int:
        return self.meta["depth"]

    @property
    def width(self) -> int:
        return self.meta["hidden_size"]

    def size(self) -> int:
        return self.meta["bytes"]

    def length_limit(self) -> int:
        return self.meta.get("length_limit", self.meta["max_length"])

    def network(self) -> "OnnxNetwork":
        """An embedder's gives its tokens' states, as a long text is pooled over several windows."""
        output = OF_TOKENS if self.meta["output"] == OF_SENTENCES else None
        return OnnxNetwork(self.folder / MODEL, getattr(self.config, "pad_token_id", None) or 0, output)


class OnnxNetwork:
    """Gives one row of output for each position of some windows, as `Network` does."""

    pads, pass_cost = True, 1

    def __init__(self, path: Path, pad_id: int = 0, output: str | None = None) -> None:
        self._path, self._pad_id, self._outputs = path, pad_id, output and [output]
        self._open(path)

    def _open(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise TlkitError(NO_RUNTIME) from None
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # It keeps a plan and a block for each shape, so a server would grow.
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no narrower base
            raise TlkitError(f"{self._path} is missing or damaged: {first_line(error)}") from error

    def _open_with_vectors(self) -> None:
        """This goes through a file, as ONNX Runtime would keep a graph that it got as bytes in memory twice."""
        with tempfile.TemporaryDirectory() as folder:
            with Path(shutil.copyfile(self._path, Path(folder, MODEL))).open("ab") as file:
                file.write(self._path.with_name(VECTORS).read_bytes())
            self._open(Path(folder, MODEL))

    def run(self, inputs: dict[str, Any], *, with_vectors: bool = False) -> np.ndarray:
        """Return the outputs and, if asked, each window's vector beside them."""
        if with_vectors and len(self._session.get_outputs()) == 1:
            self._open_with_vectors()
        given = {x.name: np.asarray(inputs[x.name]) for x in self._session.get_inputs()}
        outputs = self._session.run(self._outputs, given)
        return np.hstack(outputs) if with_vectors else outputs[0]

    def __call__(self, windows: Sequence[Window], *, with_vectors: bool = False) -> np.ndarray:
        windows = separated(windows)
        lengths = np.array([len(window.ids) for window in windows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids, types = np.full(mask.shape, self._pad_id, np.int64), np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([window.ids for window in windows])
        types[mask] = np.concatenate([np.zeros_like(x.ids) if x.types is None else x.types for x in windows])
        inputs = {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": types}
        outputs = self.run(inputs, with_vectors=with_vectors)
        if outputs.ndim == 2:
            return outputs
        return np.concatenate([rows[x.positions] for rows, x in zip(outputs, windows, strict=True)])
