"""Feature extraction with plain transformers, sentence-transformers and ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.works import Job

STOCK_BATCH_SIZE = 32


def _extract(job: Job, run: Callable[[Any], torch.Tensor], *, tuned: bool) -> None:
    """`run` gives a vector for each token of a padded batch."""
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(job.model), job.rows()
    by_word = job.work == "words"
    encoded = tokenizer([row["tokens" if by_word else "text"] for row in rows], is_split_into_words=by_word)
    order = sorted(range(len(rows)), key=lambda at: -len(encoded.input_ids[at])) if tuned else list(range(len(rows)))
    size = job.batch_size if tuned else STOCK_BATCH_SIZE
    found: dict[int, np.ndarray] = {}
    for start in range(0, len(order), size):
        group = order[start : start + size]
        batch = tokenizer.pad({name: [values[at] for at in group] for name, values in encoded.items()})
        inputs = {name: torch.from_numpy(np.array(values)).to(job.device) for name, values in batch.items()}
        states = run(inputs)
        if by_word:
            words = [encoded.word_ids(at) for at in group]
            firsts = [[i for i, w in enumerate(ids) if w is not None and w != ids[i - 1]] for ids in words]
            flat = [row * states.shape[1] + i for row, positions in enumerate(firsts) for i in positions]
            vectors = states.flatten(0, 1)[flat].float().cpu().numpy()
            found.update(zip(group, np.split(vectors, np.cumsum(list(map(len, firsts)))[:-1]), strict=True))
        else:
            mask = inputs["attention_mask"][..., None]
            found.update(zip(group, ((states.float() * mask).sum(1) / mask.sum(1)).cpu().numpy()[:, None], strict=True))
    np.save(job.out / "features.npy", np.concatenate([found[at] for at in range(len(rows))]))


class _Features(torch.nn.Module):
    def __init__(self, job: Job, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(job.model, dtype=dtype)
        self.by_word = job.work == "words"

    def forward(self, input_ids: Any, token_type_ids: Any, attention_mask: Any) -> torch.Tensor:
        output = self.model(
            input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids, output_hidden_states=self.by_word
        )
        return torch.cat(output.hidden_states[-4:], dim=-1) if self.by_word else output.last_hidden_state


@torch.inference_mode()
def loop(job: Job, *, tuned: bool) -> None:
    model = _Features(job, torch.bfloat16 if tuned and job.half else torch.float32).to(job.device).eval()
    _extract(job, lambda inputs: model(**inputs), tuned=tuned)


def sentence_transformers(job: Job) -> None:
    from sentence_transformers import SentenceTransformer

    dtype = torch.bfloat16 if job.half else torch.float32
    model = SentenceTransformer(job.model, device=job.device, model_kwargs={"dtype": dtype})
    np.save(job.out / "features.npy", model.encode([row["text"] for row in job.rows()], batch_size=job.batch_size))


def _onnx_file(job: Job) -> Path:
    return job.data.with_suffix(".onnx")


def export_onnx(job: Job) -> None:
    """Done once and not timed."""
    names = ["input_ids", "token_type_ids", "attention_mask"]
    sample = tuple(torch.ones(2, 5, dtype=torch.long).tril(3) for _ in names)
    axes = {name: {0: "batch", 1: "length"} for name in names}
    model = _Features(job, torch.float32).eval()
    torch.onnx.export(model, sample, _onnx_file(job), input_names=names, dynamic_axes=axes, dynamo=False)


def onnx_runtime(job: Job) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(_onnx_file(job), options)

    def run(inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        return torch.from_numpy(session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})[0])

    _extract(job, run, tuned=True)
