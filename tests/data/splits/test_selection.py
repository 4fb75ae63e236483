import random

import pytest

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example, Split
from tlkit.data.splits import selection
from tlkit.data.splits.selection import most_like
from tlkit.data.text.tokens import Tokens
from tlkit.reports.record import read_record

COMMON = [f"w{at}" for at in range(60)]


def texts(subject, count, seed, length=30):
    """Return texts of which a fifth of the words belong to their subject."""
    draw, own = random.Random(seed), [f"{subject}{at}" for at in range(40)]
    return [" ".join(draw.choice(own if draw.random() < 0.2 else COMMON) for _ in range(length)) for _ in range(count)]


def split(lines):
    return Split("corpus", lambda: (Example(text, where=f"a.txt line {at}") for at, text in enumerate(lines)))


@pytest.fixture(scope="module")
def tokens():
    return Tokens(tiny.tokenizer("bert"), 64)


@pytest.mark.parametrize("place", [0, 1500, 3000])
def test_the_like_text_is_found_wherever_it_stands_in_one_pass_with_few_candidates(tokens, monkeypatch, place):
    monkeypatch.setattr(selection, "BUCKETS", 2**14)
    wanted, others = texts("law", 60, 0), texts("food", 1500, 1) + texts("sport", 1500, 2)
    stream, sizes, keep_best = iter(split(others[:place] + wanted + others[place:])), [], selection._Pool.keep_best
    monkeypatch.setattr(selection._Pool, "keep_best", lambda x, n: sizes.append(len(x.candidates)) or keep_best(x, n))
    budget = sum(map(len, tokens.texts(wanted[:40])))
    chosen = most_like(Split("corpus", lambda: stream), split(texts("law", 100, 3)), tokens, budget)
    kept = [example.text for example in chosen.documents]
    assert kept == [text for text in wanted if text in kept] and budget <= chosen.tokens < 1.05 * budget
    assert len(sizes) > 2 and max(sizes) < 1500 and chosen.record()["of"] == 3060


def test_near_copies_are_removed_and_texts_that_only_share_a_phrase_are_not(tokens):
    distinct = [f"Dear sir or madam, {text}" for text in texts("law", 50, 0, length=120)]
    copies = [f"FW: {text.upper()}!" for text in distinct[:20]] + distinct[20:30]
    chosen = most_like(split(distinct + copies), split(distinct), tokens, 10**6)
    assert (len(chosen.documents), chosen.near_copies) == (50, 30)


def test_pretrain_says_and_records_what_it_kept_and_its_recipe_repeats_it(model, tmp_path, capsys):
    (tmp_path / "corpus").mkdir()
    for name in ("food", "law"):
        (tmp_path / f"corpus/{name}.txt").write_text("\n".join(texts(name, 100, name)))
    tagged = [{"tokens": text.split(), "ner_tags": ["O"] * 30} for text in texts("law", 50, 1)]
    flags = {"train": tmp_path / "corpus", "like": tiny.write_conll(tmp_path / "train.conll", tagged)}
    run = tlkit.pretrain(model=model(), **flags, max_tokens=4000, out=tmp_path / "run")
    kept = read_record(run.path).entries()["selection"]
    assert kept["files"] == [{"name": "law.txt", "kept": kept["kept"], "of": 100}] and 1000 <= kept["tokens"] < 1200
    said = f"the {kept['kept']} of 200 documents that are most like"
    assert said in capsys.readouterr().err and said in (run.path / "README.md").read_text()
    assert tlkit.run(run, out=tmp_path / "again").metrics == run.metrics
    with pytest.raises(TlkitError, match="has no words"):
        tlkit.pretrain(model=model(), **flags | {"like": [{"text": "?"}]}, out=tmp_path / "empty")
