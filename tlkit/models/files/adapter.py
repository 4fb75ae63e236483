"""A peft adapter's folder, whoever wrote it: the model that it belongs to, and the head that it brings."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tlkit.errors import TlkitError, listing, quoted
from tlkit.files import read_json

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
PREFIX = "base_model.model."  # of each stored tensor's name
ARCHITECTURE_ENDS = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
}
OUTPUT_LAYERS = ("classifier.weight", "classifier.out_proj.weight", "score.weight")


class Adapter:
    def __init__(self, name: str, config_file: Path, revision: str | None = None) -> None:
        import peft  # most jobs can spare the time that it takes to load

        self.name, self._own_revision, stored = name, revision, read_json(config_file)
        base = stored.get("base_model_name_or_path")
        if not base:
            raise TlkitError(f"{config_file} does not say which model it adapts. Set base_model_name_or_path there.")
        beside = (config_file.parent / base).resolve()
        self.base: str = str(beside) if beside.is_dir() else base
        self.revision: str | None = stored.get("revision")
        if base.startswith((".", "/")) and not Path(self.base).is_dir():
            raise TlkitError(f"{config_file} adapts {quoted(base, 200)}, which is not there. Correct that path.")
        if peft.PeftConfig.from_pretrained(name, revision=revision).is_prompt_learning:
            raise TlkitError(f"{name} is a prompt, which can't be merged into a model. tlkit opens LoRA adapters.")
        tensors = peft.load_peft_weights(name, device="cpu", revision=revision)
        self.shapes: dict[str, Sequence[int]] = {key.removeprefix(PREFIX): x.shape for key, x in tensors.items()}
        named = (stored.get("auto_mapping") or {}).get("base_model_class")
        self.architecture: str | None = ARCHITECTURE_ENDS.get(stored.get("task_type"), named)

    @property
    def outputs(self) -> int | None:
        """The classes of the head that was saved with it."""
        return next((self.shapes[name][0] for name in OUTPUT_LAYERS if name in self.shapes), None)

    def merged(self, model: Any) -> Any:
        """Return `model`, which has the kind of head that the adapter was trained under, with the adapter added in."""
        import peft

        from tlkit.models.files.pretrained_files import (
            trained_tensors,  # An export's jobs import this module without torch.
        )

        try:
            with warnings.catch_warnings(action="ignore"):  # it only warns of tensors that are absent
                adapted = peft.PeftModel.from_pretrained(
                    model, self.name, torch_device="cpu", revision=self._own_revision
                )
        except (KeyError, RuntimeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else "their tensors differ in shape"
            raise TlkitError(f"{self.name} does not fit {self.base}: {cause}.") from error
        needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        if lacking := sorted({name.removeprefix(PREFIX) for name in needed} - self.shapes.keys()):
            raise TlkitError(f"{self.name} does not fit {self.base}: it lacks {listing(lacking, 2)}.")
        held = {name.removeprefix(PREFIX) for name in (*needed, *adapted.state_dict())}
        if unread := trained_tensors(self.shapes.keys() - held):
            raise TlkitError(f"{self.name} holds weights that {self.base} has no place for: {listing(unread, 3)}.")
        return adapted.merge_and_unload()
