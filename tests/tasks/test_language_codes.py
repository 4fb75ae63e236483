import io
import json
import re

import pytest
import sentencepiece
import torch
import transformers

import tlkit
from tests import parts, tiny
from tlkit import TlkitError

CODES = {
    "mbart": ("de_DE", "en_XX"),
    "mbart50": ("de_DE", "en_XX"),
    "m2m_100": ("deu_Latn", "eng_Latn"),
    "marian": (None, "eng"),
}
ROWS = [row | {"target": "we met Ana"} for row in tiny.rewrites(8)]


def marian_tokenizer(folder):
    pieces = ["</s>", "<unk>", ">>eng<<", ">>fra<<"]
    for side in ("source", "target"):
        written, texts = io.BytesIO(), [row[side] for row in ROWS]
        options = {"vocab_size": 40, "hard_vocab_limit": False, "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=written, **options)
        (folder / f"{side}.spm").write_bytes(written.getvalue())
        model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
        pieces += [model.id_to_piece(at) for at in range(3, len(model))]
    (folder / "vocab.json").write_text(json.dumps({x: at for at, x in enumerate(dict.fromkeys([*pieces, "<pad>"]))}))
    return transformers.MarianTokenizer(*(str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")))


@pytest.fixture(scope="module", params=CODES)
def translator(request, tmp_path_factory):
    family, folder = request.param, tmp_path_factory.mktemp("translator")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "\u2581", *(f"\u2581{word}" for word in tiny.WORDS), *tiny.CHARACTERS]
    if family == "marian":
        words = marian_tokenizer(folder)
    elif family == "m2m_100":
        words = transformers.NllbTokenizer(vocab={x: at for at, x in enumerate(pieces)})
    else:
        kind = transformers.MBartTokenizer if family == "mbart" else transformers.MBart50Tokenizer
        words = kind(vocab=[(piece, -1.0) for piece in pieces])
    start = {"marian": words.pad_token_id, "mbart": None}.get(family, words.eos_token_id)
    ids = {"pad_token_id": words.pad_token_id, "eos_token_id": words.eos_token_id, "decoder_start_token_id": start}
    options = (
        tiny.WRITERS["bart"][1]
        | ids
        | {"vocab_size": len(words), "forced_eos_token_id": None, "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0}
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family.removesuffix("50"), **options)
        transformers.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    words.save_pretrained(folder)
    return folder, dict(zip(("source_language", "target_language"), CODES[family], strict=True))


def as_transformers_reads(folder, codes, row):
    tokenizer, (source, target) = transformers.AutoTokenizer.from_pretrained(folder), codes.values()
    if source:
        tokenizer.src_lang, tokenizer.tgt_lang = source, target
    text = row["source"] if source else f">>{target}<< {row['source']}"
    return tokenizer, tokenizer(text, text_target=row["target"], return_tensors="pt")


@pytest.mark.filterwarnings("ignore:.*sacremoses")
def test_the_logits_in_training_are_those_of_transformers(translator):
    folder, codes = translator
    _, inputs = as_transformers_reads(folder, codes, ROWS[0])
    network, _, windows, *_ = parts.set_up(str(folder), "seq2seq", ROWS[:1], task_flags=codes)
    found, expected = (
        network(network.collate(windows)),
        transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)(**inputs),
    )
    assert (
        windows[0].targets.tolist() == inputs["labels"][0, : len(found)].tolist()
        and len(found) >= expected.logits.shape[1] - 1
    )
    torch.testing.assert_close(found, expected.logits[0, : len(found)], atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*sacremoses")
def test_a_run_keeps_its_codes_for_tlkit_and_for_transformers(translator, tmp_path):
    folder, codes = translator
    flags = {"train": ROWS, "dev": ROWS[:2], "learning_rate": 0.01, "max_steps": 60, "eval_every": 60, "dropout": 0}
    with pytest.raises(TlkitError, match=r'"en" is not a code of this model. Its codes include "en'):
        tlkit.finetune("seq2seq", model=folder, **flags, **codes | {"target_language": "en"}, out=tmp_path)
    run = tlkit.finetune("seq2seq", model=folder, **flags, **codes, out=tmp_path)
    assert tlkit.load(run, beams=2).predict([ROWS[0]["source"]])[0]["output"] == ROWS[0]["target"]
    tokenizer, inputs = as_transformers_reads(tmp_path, codes, ROWS[0])
    written = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path).generate(
        inputs["input_ids"], max_new_tokens=30
    )
    assert tokenizer.decode(written[0], skip_special_tokens=True).strip() == ROWS[0]["target"]
    page = tlkit.attention(model=run, text=ROWS[0]["source"], out=tmp_path / "page.html").read_text()
    sizes = re.search(r"FROM = (\d+), TO = (\d+)", page).groups()
    assert list(map(int, sizes)) == [written.shape[1] - 1, inputs["input_ids"].shape[1]]
