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
