"""Feature extraction with plain transformers, sentence-transformers, ONNX Runtime and OpenVINO."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from benchmarks.works import Job

STOCK_BATCH_SIZE = 32
CALIBRATION_ROWS = 64


def _extract(job: Job, run: Callable[[Any], torch.Tensor], *, tuned: bool) -> None:
    """`run` gives a vector for each token of a padded batch."""
    by_word, rows = job.work == "words", job.rows()
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.model, add_prefix_space=by_word)
    texts = [row["tokens" if by_word else "text"] for row in rows]
    encoded = tokenizer(texts, is_split_into_words=by_word, return_token_type_ids=False)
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

    def forward(self, input_ids: Any, attention_mask: Any) -> torch.Tensor:
        output = self.model(input_ids, attention_mask=attention_mask, output_hidden_states=self.by_word)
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


def _file(job: Job, name: str) -> Path:
    return job.converted / f"{Path(job.model).name}-{name}"


def convert(job: Job, name: str) -> None:
    """Make the model that the peer `name` runs, once and not timed. Each gets its makers' recipe for a Transformer."""
    exact, names = _file(job, "onnx"), ["input_ids", "attention_mask"]
    if not exact.exists():
        sample = tuple(torch.ones(2, 5, dtype=torch.long).tril(3) for _ in names)
        axes = {name: {0: "batch", 1: "length"} for name in names}
        torch.onnx.export(
            _Features(job, torch.float32).eval(), sample, exact, input_names=names, dynamic_axes=axes, dynamo=False
        )
    if name == "onnx-int8" and not _file(job, name).exists():
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(exact, _file(job, name), per_channel=True, reduce_range=True)
    elif name.startswith("openvino") and not _file(job, f"{name}.xml").exists():
        import nncf
        import openvino

        model = openvino.Core().read_model(exact)
        if name == "openvino-int8":
            tokenizer = transformers.AutoTokenizer.from_pretrained(job.model)
            encoded = (
                tokenizer([" ".join(row["tokens"])], return_tensors="np") for row in job.rows()[-CALIBRATION_ROWS:]
            )
            data = nncf.Dataset([{name: x[name] for name in names} for x in encoded])
            model = nncf.quantize(model, data, model_type=nncf.ModelType.TRANSFORMER, subset_size=CALIBRATION_ROWS)
        else:
            model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)
        openvino.save_model(model, _file(job, f"{name}.xml"), compress_to_fp16=False)


def _with_arrays(job: Job, run: Callable[[dict[str, np.ndarray]], np.ndarray]) -> None:
    _extract(job, lambda inputs: torch.from_numpy(run({name: x.numpy() for name, x in inputs.items()})), tuned=True)


def onnx_runtime(job: Job, name: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(_file(job, name), options)
    _with_arrays(job, lambda inputs: session.run(None, inputs)[0])


def open_vino(job: Job, name: str) -> None:
    """With 8-bit weights alone, OpenVINO quantizes the states as it goes, if the rest is in fp32."""
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32"} if name == "openvino-dynamic" else {}
    compiled = openvino.Core().compile_model(_file(job, f"{name}.xml"), "CPU", options)
    _with_arrays(job, lambda inputs: compiled(inputs)[0])
