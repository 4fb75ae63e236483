"""Training with transformers alone: its Trainer and a plain loop, each stock and hand-tuned."""

from typing import Any

import datasets
import torch
import transformers
from transformers.trainer_pt_utils import LengthGroupedSampler

from benchmarks.works import BLOCK, Job

RATE = 5e-5


def _set_up(job: Job) -> tuple[Any, Any, list[dict[str, Any]], Any]:
    """The model, its tokenizer, the encoded rows and their collator."""
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(job.model), job.rows()
    if job.work == "ner":
        index = {tag: at for at, tag in enumerate(sorted({tag for row in rows for tag in row["tags"]}))}
        model = transformers.AutoModelForTokenClassification.from_pretrained(job.model, num_labels=len(index))
        encoded = tokenizer([row["tokens"] for row in rows], is_split_into_words=True)
        labels = []
        for at, row in enumerate(rows):
            words = encoded.word_ids(at)
            firsts = [word if word != before else None for word, before in zip(words, [None, *words], strict=False)]
            labels.append([-100 if word is None else index[row["tags"][word]] for word in firsts])
        encoded["labels"] = labels
        collator = transformers.DataCollatorForTokenClassification(tokenizer)
    elif job.work == "mrpc":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(job.model)
        encoded = tokenizer([row["text"] for row in rows], [row["pair"] for row in rows])
        encoded["labels"] = [row["label"] for row in rows]
        collator = transformers.DataCollatorWithPadding(tokenizer)
    else:
        model = transformers.AutoModelForMaskedLM.from_pretrained(job.model)
        texts = [row["text"] for row in rows]
        encoded = tokenizer(texts, truncation=True, max_length=BLOCK, return_special_tokens_mask=True)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
    features = [dict(zip(encoded.keys(), values, strict=True)) for values in zip(*encoded.values(), strict=True)]
    return model, tokenizer, features, collator


def trainer(job: Job, *, tuned: bool) -> None:
    model, tokenizer, features, collator = _set_up(job)
    tuning = {"bf16": job.half, "optim": "adamw_torch_fused", "train_sampling_strategy": "group_by_length"}
    tuning["fp16"] = job.device == "cuda" and not job.half
    arguments = transformers.TrainingArguments(
        str(job.out),
        num_train_epochs=1,
        per_device_train_batch_size=job.batch_size,
        learning_rate=RATE,
        weight_decay=0.01,
        use_cpu=job.device == "cpu",
        save_strategy="no",
        disable_tqdm=True,
        **(tuning if tuned else {}),
    )
    data = datasets.Dataset.from_list(features)
    runner = transformers.Trainer(model, arguments, collator, data, processing_class=tokenizer)
    runner.train()
    runner.save_model()


def loop(job: Job, *, tuned: bool) -> None:
    model, tokenizer, features, collator = _set_up(job)
    model.to(job.device).train()
    lengths = [len(feature["input_ids"]) for feature in features]
    order = {"sampler": LengthGroupedSampler(job.batch_size, lengths=lengths)} if tuned else {"shuffle": True}
    loader = torch.utils.data.DataLoader(
        features, job.batch_size, collate_fn=collator, pin_memory=tuned and job.device == "cuda", **order
    )
    optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=tuned or None)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(loader) // 10, len(loader))
    for batch in loader:
        with torch.autocast(job.device, torch.bfloat16, enabled=tuned and job.half):
            loss = model(**{name: tensor.to(job.device, non_blocking=tuned) for name, tensor in batch.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(job.out)
    tokenizer.save_pretrained(job.out)
