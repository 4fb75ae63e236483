"""The jobs whose files the archives hold. Paths are relative to the folder in which an archive is unpacked."""

COMMON = {"model": "base", "device": "cpu", "precision": "fp32"}
TRAINING = {**COMMON, "max_steps": 4, "batch_size": 4, "learning_rate": 1e-2, "eval_every": 2, "max_length": 16}
CLASSES = {**TRAINING, "train": "classes-train.jsonl", "dev": "classes-dev.jsonl"}
ENTITIES = {**TRAINING, "train": "entities-train.conll"}
TEXTS = ["Ana left Oslo today", "we met " * 12 + "Omar in Lima", "very bad"]

# For each folder: the function, its task and its settings.
FINISHED = {
    "classifier": ("finetune", ["classify"], CLASSES),
    "tagger": ("finetune", ["ner"], ENTITIES | {"lora_rank": 2}),
    "seeds": ("finetune", ["classify"], CLASSES | {"seeds": 2}),
    "glue": ("glue", [], TRAINING | {"data": "glue-data", "tasks": "sst2"}),
    "probe": ("probe", ["ner"], COMMON | {"train": "entities-train.conll", "features": "last", "epochs": 1}),
}
# Each was stopped where the given step would have begun.
STOPPED = {
    "stopped-classifier": (4, "finetune", ["classify"], CLASSES),
    "stopped-tagger": (2, "finetune", ["ner"], ENTITIES),
    "stopped-pretraining": (4, "pretrain", [], TRAINING | {"train": "corpus.txt"}),
    "stopped-seeds": (7, "finetune", ["classify"], CLASSES | {"seeds": 2}),
    "stopped-search": (7, "search", ["classify"], CLASSES | {"trials": 2, "space": ["weight_decay=0:0.5"]}),
    "stopped-adapt": (6, "adapt", ["classify"], CLASSES | {"seeds": 1, "tapt": ["max_steps=2"]}),
    "stopped-glue": (3, "glue", [], TRAINING | {"data": "glue-data", "tasks": "sst2"}),
}
EXTRACT = COMMON | {"data": "corpus.txt", "layers": "last2"}
PREDICT = COMMON | {"model": "classifier", "data": "classes-dev.jsonl"}


# Those of commit 8049fc3.
FEW_SHOT = CLASSES | {"few_shot": True}
SPANS = TRAINING | {"train": "nested.jsonl", "max_steps": 40, "eval_every": 20}
LATER_FINISHED = {
    "classifier": ("finetune", ["classify"], TRAINING | {"train": "classes-train.jsonl"}),
    "few-shot": ("finetune", ["classify"], FEW_SHOT),
    "spans": ("finetune", ["spans"], SPANS),
    "tagger": ("finetune", ["ner"], ENTITIES | {"lora_rank": 2}),
    "labels": ("finetune", ["classify"], TRAINING | {"train": "labels.jsonl"}),
    "rated": ("finetune", ["regress"], TRAINING | {"train": "rated.jsonl"}),
    "questions": ("finetune", ["qa"], TRAINING | {"train": "questions.jsonl", "max_length": 32}),
    "choices": ("finetune", ["choice"], TRAINING | {"train": "choices.jsonl"}),
    "seeds": ("finetune", ["classify"], CLASSES | {"seeds": 2}),
    "probe": ("probe", ["ner"], COMMON | {"train": "entities-train.conll", "features": "last"}),
}
LATER_EXPORTED = ("few-shot", "spans")
LATER_STOPPED = {
    "stopped-few-shot": (4, "finetune", ["classify"], FEW_SHOT),
    "stopped-pilot": (7, "finetune", ["classify"], TRAINING | {"train": "classes-train.jsonl", "refit": True}),
    "stopped-spans": (4, "finetune", ["spans"], SPANS | {"max_steps": 4, "eval_every": 2}),
} | {name: STOPPED[name] for name in ("stopped-pretraining", "stopped-seeds", "stopped-search")}


def inputs(task):
    others = {"qa": [("we met", text) for text in TEXTS], "choice": [(text, ["a good", "the bad"]) for text in TEXTS]}
    return others.get(task[0], TEXTS)
