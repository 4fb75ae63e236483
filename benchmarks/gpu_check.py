"""Test every task and job on this machine's GPU, and print a block for a bug report. It needs no network.

On CUDA it also times tlkit beside a tuned Trainer, on random weights and text.
"""

import os
import platform
import string
import subprocess
import sys
import tempfile
from itertools import islice, product
from pathlib import Path
from xml.etree import ElementTree

import cyclopts
import numpy as np
import torch
import transformers

from benchmarks.works import BLOCK, WORKS
from tlkit.engine.devices import choose_device, choose_precision, has_native_bf16, memory_of
from tlkit.models.fast.attention import flash_works
from tlkit.reports.record import versions

SHAPES = {
    "bert-base-cased": transformers.BertConfig(vocab_size=28_996),
    "roberta-base": transformers.RobertaConfig(
        vocab_size=50_265, max_position_embeddings=514, type_vocab_size=1, pad_token_id=0
    ),
}
WORDS = ["".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), 28_000)]  # a token each
TRAINING = ["ner", "mrpc", "mlm"]
SCALE_ON_A_CPU = 0.08
FAILURES_SHOWN, CHARACTERS_SHOWN = 8, 140
OFFLINE = os.environ | {"HF_HUB_OFFLINE": "1"}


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


def machine(device: torch.device) -> list[str]:
    lines = [f"{platform.platform()}, Python {platform.python_version()}"]
    lines.append(", ".join(f"{name} {number}" for name, number in versions().items()))
    if device.type == "cpu":
        return [*lines, "No GPU: CUDA and MPS are simulated."]
    name = "Apple GPU (MPS)"
    if device.type == "cuda":
        capability = ".".join(map(str, torch.cuda.get_device_capability(device)))
        kernel = "runs" if flash_works(device, torch.bfloat16, 64) else "does not run"
        name = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name(device)} ({capability})"
        name += f", CUDA {torch.version.cuda}, flash attention {kernel}"
    return [*lines, f"{name}, {memory_of(device) / 2**30:.0f} GB, {choose_precision('auto', device, 'bert')}"]


def outcome_lines(report: Path) -> list[str]:
    """Sum up pytest's JUnit file."""
    if not report.exists():
        return ["The tests broke off before they could report."]
    cases = list(ElementTree.parse(report).iter("testcase"))
    skipped = sum(case.find("skipped") is not None for case in cases)
    failed = [(case, fault) for case in cases for fault in case if fault.tag in ("failure", "error")]
    lines = [f"Tests: {len(cases) - skipped - len(failed)} passed, {len(failed)} failed, {skipped} for other hardware."]
    for case, fault in failed[:FAILURES_SHOWN]:
        message = fault.get("message", "").partition("\n")[0].replace(str(Path.home()), "~")
        lines += [f"  {case.get('name')}", f"    {message[:CHARACTERS_SHOWN]}"]
    return lines


def speed_lines(tables: Path) -> list[str]:
    """Sum up the benchmark's tables. Their columns begin with the name, seconds, range, tokens a second and gain."""
    rows = [line.strip("| ").split(" | ") for line in tables.read_text(encoding="utf-8").splitlines() if "|" in line]
    works = [row[0].split(",")[0] for row in rows if row[1] == "seconds"]
    own, other = ([row for row in rows if row[0] == name] for name in ("tlkit", "trainer-tuned"))
    return [
        f"{work}: {ours[3]} tokens a second, {theirs[4]} a tuned Trainer"
        for work, ours, theirs in zip(works, own, other, strict=True)
    ]


def timed(device: torch.device, out: Path) -> bool:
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
        return not subprocess.run([sys.executable, "-m", "benchmarks", name, *words], env=OFFLINE).returncode


def main(*, out: Path = Path("runs/gpu-check.md"), speed: bool | None = None) -> None:
    """Write the tables of speed to OUT. --speed without CUDA times the CPU, at a small size."""
    device = choose_device("auto")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "tests.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-rN", "--tb=short", f"--junitxml={report}", "tests/devices"]
        is_right = not subprocess.run(command, env=OFFLINE).returncode
        lines = [*machine(device), *outcome_lines(report)]
    if device.type == "cuda" if speed is None else speed:
        is_timed = timed(torch.device("cuda" if device.type == "cuda" else "cpu"), out)
        lines, is_right = [*lines, *(speed_lines(out) if is_timed else ["The timing failed."])], is_right and is_timed
    print("\nFor a bug report:\n", "```", *lines, "```", sep="\n")
    sys.exit(not is_right)


if __name__ == "__main__":
    cyclopts.run(main)
