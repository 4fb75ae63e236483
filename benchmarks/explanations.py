"""Set the weights of --explain against attention and gradient times input, on tweets with people's rationales."""

import csv
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import cyclopts
import numpy as np
import torch
from sklearn.metrics import average_precision_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import tlkit
from benchmarks.samples import class_sets

DELETED = (1, 3)


def rationales(data: Path) -> dict[str, tuple[int, int]]:
    """Return the marked characters of each tweet in which people marked at most half."""
    with (data / "tweet-rationales/rows.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["text"].strip(), row["rationale"].strip()) for row in csv.DictReader(file)]
    return {text: (at := text.index(x), at + len(x)) for text, x in rows if x and x in text and 2 * len(x) <= len(text)}


def rivals(model: Any, tokenizer: Any, prediction: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return each word's sum over its tokens, of the first token's attention and of gradient times input."""
    inputs = tokenizer(prediction["text"], return_offsets_mapping=True, return_tensors="pt")
    vectors = model.get_input_embeddings()(inputs["input_ids"]).detach().requires_grad_()
    output, answer = model(inputs_embeds=vectors, output_attentions=True), model.config.label2id[prediction["label"]]
    (output.logits[0, answer] - output.logits[0, 1 - answer]).backward()
    products, attention = (vectors.grad * vectors).sum(-1)[0], torch.cat(output.attentions)[:, :, 0].mean(1)
    by_token = {"attention, top layer": attention[-1], "attention, all layers": attention.mean(0)}
    by_token |= {"gradient times input": products, "its absolute value": products.abs()}
    starts, ends = inputs["offset_mapping"][0].T
    owns = [(starts < word["end"]) & (ends > word["start"]) for word in prediction["explanation"]]
    return {name: np.array([float(x[own].detach().sum()) for own in owns]) for name, x in by_token.items()}


def without(prediction: dict[str, Any], numbers: np.ndarray) -> str:
    text = prediction["text"]
    for word in (prediction["explanation"][at] for at in sorted(numbers, reverse=True)):
        text = text[: word["start"]] + text[word["end"] :]
    return text


def main(
    data: Path, *, model: str = "sentence-transformers/all-MiniLM-L6-v2", rows: int = 2000, tweets: int = 400
) -> None:
    """Fine-tune on `rows` tweets, and explain `tweets` others."""
    sets, marked, found = class_sets(data, "tweets"), rationales(data), defaultdict(list)
    texts = [text for row in sets["test"] if (text := row["text"].strip()) in marked][:tweets]
    with tempfile.TemporaryDirectory() as run:
        tlkit.finetune("classify", model=model, train=sets["train"][:rows], dev="none", out=run, quiet=True)
        network = AutoModelForSequenceClassification.from_pretrained(run, attn_implementation="eager")
        tokenizer, plain = AutoTokenizer.from_pretrained(run), tlkit.load(run, top_k=2, quiet=True)
        explaining, read = tlkit.load(run, explain=True, quiet=True), []
    explaining.network.register_forward_pre_hook(lambda _, given: read.append(len(given[0]["input_ids"])))
    for prediction in (predictions := explaining.predict(texts)):
        (start, end), words = marked[prediction["text"]], prediction["explanation"]
        is_marked = np.array([word["start"] < end and word["end"] > start for word in words])
        weights = {"--explain": np.array([x["weight"] for x in words]), **rivals(network, tokenizer, prediction)}
        for name, own in weights.items():
            rest = plain.predict([without(prediction, np.argsort(-own)[:count]) for count in DELETED])
            left = [x["score"] for one in rest for x in one["top"] if x["label"] == prediction["label"]]
            falls = [prediction["score"] - score for score in left]
            found[name].append([is_marked[own.argmax()], average_precision_score(is_marked, own), *falls])
    print(f"{'':22} top word marked, average precision, fall in probability without {DELETED} words")
    for name, figures in found.items():
        print(f"{name:22}", *(f"{x:.3f}" for x in np.mean(figures, 0)))
    tokens, words = sum(map(len, tokenizer(texts)["input_ids"])), np.mean([len(x["explanation"]) for x in predictions])
    print(f"{len(texts)} tweets of {words:.1f} words: explaining reads {sum(read) / tokens:.1f} times their tokens.")


if __name__ == "__main__":
    cyclopts.run(main)
