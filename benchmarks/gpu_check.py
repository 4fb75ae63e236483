"""Run the CUDA tests, and time tlkit beside a tuned Trainer on random weights and text. It needs no network."""

import os
import string
import subprocess
import sys
import tempfile
from itertools import islice, product
from pathlib import Path

import cyclopts
import numpy as np
import torch
import transformers

from benchmarks.works import BLOCK, WORKS
from tlkit.engine.devices import choose_device, has_native_bf16

SHAPES = {
    "bert-base-cased": transformers.BertConfig(vocab_size=28_996),
    "roberta-base": transformers.RobertaConfig(
        vocab_size=50_265, max_position_embeddings=514, type_vocab_size=1, pad_token_id=0
    ),
}
WORDS = ["".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), 28_000)]  # a token each
TRAINING = ["ner", "mrpc", "mlm"]
SCALE_ON_A_CPU = 0.08


def write_models(folder: Path) -> None:
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={piece: at for at, piece in enumerate(pieces)}, model_max_length=512)
    for name, config in SHAPES.items():
        transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def write_data(folder: Path, device: str) -> None:
    """Write files in the layouts of the public sets, with sentences of about their lengths in tokens."""
    random, rows = np.random.default_rng(0), {name: WORKS[name].rows[device] for name in TRAINING}

    def words(median: int, spread: float) -> list[str]:
        length = min(max(1, round(random.lognormal(np.log(median), spread))), 160)
        return [WORDS[at] for at in random.integers(len(WORDS), size=length)]

    tagged = (
        "".join(f"{word} {'B-PER' if word < 'ae' else 'O'}\n" for word in words(15, 0.7)) for _ in range(rows["ner"])
    )
    pairs = (f"{at % 2}\t{' '.join(words(24, 0.3))}\t{' '.join(words(24, 0.3))}" for at in range(rows["mrpc"]))
    files = {
        "conll2003/train.txt": tagged,
        "glue/MRPC/train.tsv": ["label\tsentence1\tsentence2", *pairs],
        "unlabelled/cs-abstracts.txt": (" ".join(words(BLOCK, 0)) for _ in range(rows["mlm"])),
    }
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main(*, out: Path = Path("runs/gpu-check.md")) -> None:
    """Write the tables to OUT. Without a GPU, the tests skip and the benchmark runs on the CPU at a small size."""
    device = torch.device("cuda" if choose_device("auto").type == "cuda" else "cpu")
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests/engine/test_cuda.py"], env=offline, check=False
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        write_models(Path(name))
        write_data(Path(name), device.type)
        flags = {
            "--device": [device.type],
            "--models": [name],
            "--works": TRAINING,
            "--skip": ["tlkit-no-fast", "trainer-stock", "loop-stock", "loop-tuned"],
            "--rounds": ["3" if device.type == "cuda" and has_native_bf16(device) else "1"],
            "--scale": ["1" if device.type == "cuda" else str(SCALE_ON_A_CPU)],
            "--markdown": [str(out)],
        }
        words = [word for flag, values in flags.items() for word in (flag, *values)]
        subprocess.run([sys.executable, "-m", "benchmarks", name, *words], env=offline, check=True)
    print(f"\nThe tables are in {out}." + (" Some CUDA tests failed." if tests.returncode else ""))
    sys.exit(tests.returncode)


if __name__ == "__main__":
    cyclopts.run(main)
