"""Writing a model as ONNX."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from tlkit.errors import TlkitError, first_line
from tlkit.models.onnx.exported import VECTORS

LARGEST_FILE = 2**31 - 2**27  # bytes of weights; protobuf's limit is 2 GB, so more go in a second file


class Exported(nn.Module):
    """A model whose outputs `run` works out from its inputs. With `has_vectors`, the last is the text's vector."""

    def __init__(self, model: Any, run: Callable[[dict[str, torch.Tensor]], Any], has_vectors: bool = False) -> None:
        super().__init__()
        self.model, self._run, self.has_vectors = model, run, has_vectors
        self.eval()

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor | None = None
    ) -> Any:
        types = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self._run({"input_ids": input_ids, "attention_mask": attention_mask, **types})


def check_installed() -> None:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise TlkitError("Export to ONNX needs three more packages: pip install onnx onnxruntime onnxscript")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on much that a user can't act on. The result is checked instead."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def is_large(module: nn.Module) -> bool:
    return sum(tensor.nbytes for tensor in module.state_dict().values()) > LARGEST_FILE


def write_onnx(path: Path, module: Exported, sample: dict[str, torch.Tensor], outputs: list[str]) -> None:
    """Export a module to ONNX, with its batch size and length left open."""
    import onnx

    with _quietly(), torch.no_grad():
        try:
            program = torch.onnx.export(
                module,
                kwargs=sample,
                output_names=[*outputs, *["vectors"] * module.has_vectors],
                dynamic_shapes={name: {0: "batch", 1: "tokens"} for name in sample},
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise TlkitError(f"PyTorch can't export this model: {first_line(error.__cause__ or error)}") from error
        assert program is not None
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # stack traces, with this machine's paths
        if module.has_vectors:  # The graph itself keeps one output, which is what its other users expect.
            name = program.model.graph.outputs.pop().name
            second = onnx.helper.make_tensor_value_info(str(name), onnx.TensorProto.FLOAT, None)
            path.with_name(VECTORS).write_bytes(onnx.ModelProto(graph={"output": [second]}).SerializeToString())
        program.save(path, external_data=is_large(module))
