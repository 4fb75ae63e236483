"""Training with LoRA adapters, and storing them with the head that they were trained with."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import peft
from safetensors.torch import save_file
from torch import nn
from transformers.pytorch_utils import Conv1D

from tlkit.models.files.adapter import PREFIX, WEIGHTS
from tlkit.models.heads.head import HeadedModel, stored_part
from tlkit.models.heads.table import runner
from tlkit.models.pretrained import HeadSpec
from tlkit.models.stack import blocks


class Lora:
    """Changes `model` in place: adapters on each linear layer above the lowest `skip` layers, and a trained head.

    The head is trained where it lies, not in peft's wrapper, so tasks see the model that they know.
    """

    def __init__(self, model: Any, rank: int, alpha: float | None, skip: int) -> None:
        self._whole, trained = model, {tensor for tensor in model.parameters() if tensor.requires_grad}
        model = stored_part(model)
        adapted = {module for block in blocks(model)[skip:] for module in block.modules()}
        kinds = {name: type(module) for name, module in model.named_modules() if module in adapted}
        targets = [name for name, kind in kinds.items() if kind in (nn.Linear, Conv1D)]
        self._model, self._heads = model, dict(_head_modules(model, model))
        self._targets = list(targets)  # peft shortens its list to endings, which a pooler that loads later would share
        self._config = peft.LoraConfig(r=rank, lora_alpha=alpha or 2 * rank, target_modules=targets)  # type: ignore[arg-type]
        self._config.fan_in_fan_out = Conv1D in kinds.values()  # GPT-2's matrices are transposed
        self._tuner = peft.LoraModel(model, {"default": self._config}, "default")
        for tensor in (tensor for module in self._heads.values() for tensor in module.parameters()):
            tensor.requires_grad_(tensor in trained)
        for module in model.modules():
            if isinstance(module, peft.tuners.lora.LoraLayer):
                module.cast_input_dtype_enabled = False  # to fp32, which autocast would undo at once

    def save(self, folder: Path, head: HeadSpec, base: str, revision: str | None) -> None:
        """Save the adapter as peft saves one whose `modules_to_save` are the head."""
        tensors = {name.replace(".default", ""): x for name, x in self._model.named_parameters() if ".lora_" in name}
        for name, module in self._heads.items():
            tensors |= module.state_dict(prefix=f"{name}.")
        config = self._config.to_dict() | {
            "base_model_name_or_path": base,
            "revision": revision,
            "task_type": runner(head).peft_task,
            "modules_to_save": list(self._heads),
            "target_modules": sorted(
                self._targets if isinstance(self._whole, HeadedModel) else self._config.target_modules or []
            ),
            "auto_mapping": {"base_model_class": type(self._model).__name__, "parent_library": "transformers"},
            "inference_mode": True,
        }
        peft.LoraConfig.from_peft_type(**config).save_pretrained(str(folder))
        save_file({PREFIX + name: x.detach().cpu() for name, x in tensors.items()}, folder / WEIGHTS, {"format": "pt"})
        if isinstance(self._whole, HeadedModel):
            self._whole.save_head(folder)

    def merge(self) -> None:
        self._tuner.merge_and_unload()


def _head_modules(model: Any, parent: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Yield the pooler, and the largest parts outside the encoder that share no weights with its embeddings."""
    encoder = set(model.base_model.parameters())
    for name, module in parent.named_children():
        own = set(module.parameters())
        if module is model.base_model:
            if getattr(module, "pooler", None) is not None:
                yield f"{name}.pooler", module.pooler
        elif own & encoder:
            yield from _head_modules(model, module, f"{prefix}{name}.")
        elif own:
            yield prefix + name, module
