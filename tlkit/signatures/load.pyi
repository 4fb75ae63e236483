# Written by `python -m tools.write_stubs` from the settings. Change those, and not this.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from tlkit.prediction.predictor import Predictor
from tlkit.tasks.base.task import Task

def load(
    model: str | PathLike[str] = "auto",
    *,
    train: Any = None,
    trust_remote_code: bool = False,
    revision: str | None = None,
    max_length: int | None = None,
    device: str = "auto",
    precision: Literal["auto", "bf16", "fp16", "fp32", "int8"] = "auto",
    fast: bool = True,
    batch_tokens: int | None = None,
    quiet: bool = False,
    batch_size: int | None = None,
    label_map: Mapping[Any, Any] | str | Sequence[str] | None = None,
    task: str | type[Task] | None = None,
    seed: int = 1,
    min_score: float | None = None,
    abstain_by: Literal["confidence", "score"] = "confidence",
    explain: bool = False,
    long_text: Literal["windows", "cut"] | None = None,
    prefix: str | None = None,
    source_language: str | None = None,
    target_language: str | None = None,
    beams: int | None = None,
    length_penalty: float | None = None,
    max_new_tokens: int | None = None,
    no_answer_threshold: float | None = None,
    max_answer_tokens: int | None = None,
    top_k: int | None = None,
    labels: Sequence[str] | Mapping[Any, str] | str | PathLike[str] | None = None,
    multi_label: bool = False,
    template: str | None = None,
    prompt: str | None = None,
    shots: int = 0,
    shots_from: Any = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    dimensions: int | None = None,
    input_type: Literal["query", "document"] | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    n_best: int | None = None,
    choice_columns: str | Sequence[str] | None = None,
    answer_as: Literal["from0", "from1", "letter", "text"] | None = None,
    tagger: str | PathLike[str] | None = None,
    context: Literal["sentence", "document"] | None = None,
) -> Predictor:
    """Open a run folder, an export or anyone's checkpoint. With `labels`, it classifies with no training."""
