"""Tiny random models of each family with their real tokenizer classes, and data to go with them."""

import json
import re
import string
from pathlib import Path
from random import Random

import numpy as np
import tokenizers
import torch
import transformers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

FAMILIES = ["bert", "roberta", "distilbert", "xlm-roberta", "modernbert"]
OTHER_FAMILIES = ["deberta-v2", "electra", "albert", "xlnet"]
BART_SIZES = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
WRITERS = {
    "gpt2": ("AutoModelForCausalLM", {"n_embd": 32, "n_layer": 4, "n_head": 2, "initializer_range": 0.1}),
    "t5": (
        "AutoModelForSeq2SeqLM",
        {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
    ),
    "bart": (
        "AutoModelForSeq2SeqLM",
        {"d_model": 32, "init_std": 0.1}
        | {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in BART_SIZES.items()},
    ),
}
SENTENCE_PIECES = {
    "deberta-v2": ("DebertaV2Tokenizer", ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"], {}),
    "albert": ("AlbertTokenizer", ["<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]"], {"do_lower_case": False}),
    "xlnet": ("XLNetTokenizer", ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"], {}),
}
OWN_OPTIONS = {
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "pooler_hidden_size": 32},
    "modernbert": {"local_attention": 8},
    "electra": {"embedding_size": 16},
    "albert": {"embedding_size": 16},
}
# The families whose pretrained checkpoints are not masked language models.
PRETRAINED_AS = {"electra": "AutoModelForPreTraining", "xlnet": "AutoModelForCausalLM"}

PEOPLE = ["Ana", "Omar", "Ingrid", "Tariq"]
PLACES = ["Oslo", "Lima", "Rome", "Accra"]
FILLER = ["the", "we", "met", "left", "then", "in", "saw", "a", "bank", "film", "was", "very", "today"]
WORDS = [*PEOPLE, *PLACES, *FILLER, "good", "bad", "dull"]
CHARACTERS = string.ascii_letters + string.digits + string.punctuation


def _byte_pairs(special):
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=special, initial_alphabet=alphabet, show_progress=False)
    backend.train_from_iterator([" " + " ".join(WORDS)], trainer)
    return backend


def tokenizer(family):
    if family in ("bert", "distilbert", "electra"):
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *CHARACTERS, *(f"##{c}" for c in CHARACTERS)]
        kind = transformers.DistilBertTokenizer if family == "distilbert" else transformers.BertTokenizer
        return kind(vocab={piece: at for at, piece in enumerate(dict.fromkeys(pieces))}, do_lower_case=False)
    if family == "t5":  # like the real one, it lacks some characters
        pieces = ["<pad>", "</s>", "<unk>", "\u2581", *(f"\u2581{word}" for word in WORDS), *CHARACTERS]
        return transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces if piece not in "<{}~\\"], extra_ids=0)
    if family in SENTENCE_PIECES:
        kind, special, options = SENTENCE_PIECES[family]
        pieces = [*special, "\u2581", *(f"\u2581{word}" for word in WORDS), *CHARACTERS]
        return getattr(transformers, kind)(vocab=[(piece, -1.0) for piece in pieces], **options)
    special = ["<|endoftext|>"] if family == "gpt2" else ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "xlm-roberta":
        pieces = [*special, "\u2581", *(f"\u2581{word}" for word in WORDS), *CHARACTERS]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    if family in ("roberta", "bart", "gpt2"):
        trained = json.loads(_byte_pairs(special).to_str())["model"]
        kind = transformers.GPT2Tokenizer if family == "gpt2" else transformers.RobertaTokenizer
        return kind(vocab=trained["vocab"], merges=list(map(tuple, trained["merges"])))
    names = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "cls", "sep", "pad", "mask")}
    backend = _byte_pairs(list(names.values()))
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 1), ("[SEP]", 2)]
    )
    inputs = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_input_names=inputs, **names)


def save_model(folder, family, auto="AutoModelForMaskedLM", labels=None, **changes):
    words = tokenizer(family)
    options = {
        "vocab_size": len(words),
        "hidden_size": 32,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "hidden_dim" if family == "distilbert" else "intermediate_size": 64,
        "max_position_embeddings": 514 if "roberta" in family else 512,
        "pad_token_id": words.pad_token_id,
        "bos_token_id": words.cls_token_id,
        "eos_token_id": words.sep_token_id,
        "initializer_range": 0.1,  # large enough that attention matters, and a leak between windows shows
        **({"type_vocab_size": 1} if "roberta" in family else {}),
        **({"cls_token_id": 1, "sep_token_id": 2} if family == "modernbert" else {}),
        **({"id2label": dict(enumerate(labels))} if labels else {}),
        **OWN_OPTIONS.get(family, {}),
        **changes,
    }
    if family == "xlnet":
        sizes = {"d_model": 32, "n_layer": 4, "n_head": 2, "d_inner": 64}
        options = sizes | {
            name: x for name, x in options.items() if name in ("vocab_size", "id2label") or "_id" in name
        }
        options["initializer_range"] = 0.1
    auto = PRETRAINED_AS.get(family, auto) if auto == "AutoModelForMaskedLM" else auto
    if family in WRITERS:
        ids = {f"{name}_token_id": getattr(words, f"{name}_token_id") for name in ("pad", "bos", "eos")}
        options = {"vocab_size": len(words), **ids, **WRITERS[family][1], **changes}
        auto = WRITERS[family][0] if auto == "AutoModelForMaskedLM" else auto
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = getattr(transformers, auto).from_config(transformers.AutoConfig.for_model(family, **options))
    model.save_pretrained(folder)
    words.save_pretrained(folder)
    return str(folder)


def as_embedder(folder):
    """Give a checkpoint the files by which sentence-transformers takes the mean of its tokens."""
    folder, kind = Path(folder), "sentence_transformers.models."
    paths = {"Transformer": "", "Pooling": "1_Pooling"}
    modules = [{"name": name, "path": path, "type": kind + name} for name, path in paths.items()]
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling/config.json").write_text(
        json.dumps({"word_embedding_dimension": 32, "pooling_mode_mean_tokens": True})
    )
    return str(folder)


def tagged(count, seed=0, longest=9):
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        words = random.choice([*PEOPLE, *PLACES, *FILLER], random.integers(2, longest + 1)).tolist()
        tags = ["B-PER" if word in PEOPLE else "B-LOC" if word in PLACES else "O" for word in words]
        rows.append({"tokens": words, "ner_tags": tags})
    return rows


def nested(count, seed=0, longest=9):
    """Raw text in which "the bank in Oslo" is an ORG that holds a LOC."""
    random, rows = np.random.default_rng(seed), []
    phrases = [*PEOPLE, *PLACES, "we", "met", "left", "then", "saw", "today", *(f"the bank in {x}" for x in PLACES)]
    for _ in range(count):
        text = " ".join(random.choice(phrases, random.integers(2, longest + 1)))
        patterns = {"PER": "|".join(PEOPLE), "LOC": "|".join(PLACES), "ORG": r"the bank in \w+"}
        spans = [[*match.span(), kind] for kind, pattern in patterns.items() for match in re.finditer(pattern, text)]
        rows.append({"text": text, "spans": sorted(spans)})
    return rows


def reviews(count, seed=0, labels=("bad", "good")):
    """The label is the text's last word."""
    random = np.random.default_rng(seed)
    texts = [" ".join(random.choice(FILLER, random.integers(1, 7))) for _ in range(count)]
    return [
        {"text": f"{t} {labels[at % len(labels)]}", "label": labels[at % len(labels)]} for at, t in enumerate(texts)
    ]


def rated(count, seed=0):
    return [{**row, "label": 9000.0 if row["label"] == "good" else 1000.0} for row in reviews(count, seed)]


def questions(count, seed=0, longest=9, unanswerable=0.0):
    """The answer is the one person, or the one place, in the context."""
    random, rows = np.random.default_rng(seed), []
    for at in range(count):
        words = random.choice(FILLER, random.integers(2, longest + 1)).tolist()
        answer = "" if random.random() < unanswerable else str(random.choice([PEOPLE, PLACES][at % 2]))
        words.insert(random.integers(len(words) + 1), answer or "dull")
        context = " ".join(words)
        answers = [{"text": answer, "answer_start": context.index(answer)}] if answer else []
        rows.append({"question": ["we met", "we left"][at % 2], "context": context, "answers": answers})
    return rows


def choices(count, seed=0):
    """Of two to four choices, the one that ends in "good" is right."""
    random, rows = np.random.default_rng(seed), []
    for at, row in enumerate(reviews(count, seed)):
        size = 2 + at % 3
        label = int(random.integers(size)) if at else 0
        texts = [f"{random.choice(FILLER)} {'good' if place == label else 'bad'}" for place in range(size)]
        rows.append({"context": row["text"].rsplit(" ", 1)[0], "choices": texts, "label": label})
    return rows


def rewrites(count, seed=0):
    targets = {"good": "we met Ana in Oslo", "bad": "Omar left"}
    return [{"source": row["text"], "target": targets[row["label"]]} for row in reviews(count, seed)]


def write_conll(path, rows):
    sentences = ("".join(f"{w} {t}\n" for w, t in zip(r["tokens"], r["ner_tags"], strict=True)) for r in rows)
    path.write_text("\n".join(sentences), encoding="utf-8")
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def asked(count, seed=0):
    """Each answer names the place that goes with its query's person, and two more of the query's words."""
    random, rows = Random(seed), []
    for _ in range(count):
        at, words = random.randrange(len(PEOPLE)), random.sample(FILLER, 3)
        rows.append({"query": " ".join([PEOPLE[at], *words]), "answer": " ".join([*words[:2], PLACES[at], "good"])})
    return rows


def documents(count, seed=0):
    """Each has a title and a few sentences, on a few words of its own."""
    random, rows = Random(seed), []
    for number in range(count):
        words = random.sample(WORDS, 5)
        sentences = (
            " ".join(random.choices(words, k=random.randint(4, 7))) + " ." for _ in range(random.randint(2, 4))
        )
        rows.append({"_id": f"d{number}", "title": " ".join(words[:2]), "text": " ".join(sentences)})
    return rows


def write_beir(folder, count=60, queries=20, splits=("test",)):
    random, corpus, questions = Random(0), documents(count), []
    (folder / "qrels").mkdir(parents=True)
    for split in splits:
        lines = ["query-id\tcorpus-id\tscore"]
        for _ in range(queries):
            id, judged = f"q{len(questions)}", random.sample(corpus, 4)
            questions.append({"_id": id, "text": " ".join(random.sample(judged[0]["text"].split(), 4))})
            lines += [f"{id}\t{x['_id']}\t{grade}" for x, grade in zip(judged, (2, 1, 1, 0), strict=True)]
        (folder / "qrels" / f"{split}.tsv").write_text("\n".join(lines) + "\n")
    write_jsonl(folder / "corpus.jsonl", corpus)
    write_jsonl(folder / "queries.jsonl", questions)
    return folder


def related(count, seed=0):
    """In SpERT's layout. A person has `met` or `left` the place that follows, and `saw` turns the relation round."""
    random, rows = Random(seed), []
    for _ in range(count):
        verb, before = (
            random.choice(["met", "left", "saw", "then"]),
            random.choices(["the", "we", "a"], k=random.randint(0, 3)),
        )
        words, at = [*before, random.choice(PEOPLE), verb, random.choice(PLACES), "today"], len(before)
        entities = [{"type": "LOC", "start": at + 2, "end": at + 3}, {"type": "PER", "start": at, "end": at + 1}]
        relation = {
            "type": "leaves" if verb == "left" else "visits",
            "head": int(verb != "saw"),
            "tail": int(verb == "saw"),
        }
        rows.append({"tokens": words, "entities": entities, "relations": [relation] * (verb != "then")})
    return rows
