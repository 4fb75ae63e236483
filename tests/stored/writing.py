"""What the scripts that write the archives share."""

import contextlib
from pathlib import Path
from unittest.mock import patch

from tests import tiny


def write_inputs():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "max_position_embeddings": 32}
    tiny.save_model("base", "bert", **sizes)
    for name, count in (("train", 24), ("dev", 8)):
        rows = [row | {"text": "the film " * at + row["text"]} for at, row in enumerate(tiny.reviews(count, count))]
        tiny.write_jsonl(Path(f"classes-{name}.jsonl"), rows)
        Path("glue-data/SST-2").mkdir(parents=True, exist_ok=True)
        lines = "".join(f"{row['text']}\t{int(row['label'] == 'good')}\n" for row in rows)
        Path(f"glue-data/SST-2/{name}.tsv").write_text("sentence\tlabel\n" + lines)
    documents = [tiny.write_conll(Path("entities-train.conll"), tiny.tagged(3, at)).read_text() for at in range(12)]
    Path("entities-train.conll").write_text("".join(f"-DOCSTART- O\n\n{text}\n" for text in documents))
    Path("corpus.txt").write_text("".join(" ".join(row["tokens"]) + "\n" for row in tiny.tagged(30)))


@contextlib.contextmanager
def stopping_after(count, kind):
    add, calls = kind.add, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) > count:
            raise KeyboardInterrupt
        add(*arguments)

    with patch.object(kind, "add", failing), contextlib.suppress(KeyboardInterrupt):
        yield


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)
