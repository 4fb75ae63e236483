import shutil
from collections import Counter

import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError
from tlkit.data.examples import Example

ASK = {"prompt": "film: {text}\\nwas", "labels": ["bad=very dull", "good"]}
WORDS = ["very dull", "good"]


def plain_scores(folder, family, prompt, space=" "):
    tokenizer, model = tiny.tokenizer(family), getattr(transformers, tiny.WRITERS[family][0]).from_pretrained(folder)
    ids, sums = tokenizer(prompt).input_ids, []
    for words in WORDS:
        target = tokenizer(space * (family == "gpt2") + words).input_ids
        inputs, labels = (ids + target, [-100] * len(ids) + target) if family == "gpt2" else (ids, target)
        sums.append(-model(torch.tensor([inputs]), labels=torch.tensor([labels])).loss * len(target))
    return pytest.approx(torch.stack(sums).log_softmax(0).tolist(), abs=1e-3)


def our_scores(predictor, text):
    scores = {x["label"]: x["score"] for x in predictor.predict([text])[0]["top"]}
    return torch.tensor([scores["bad"], scores["good"]]).log().tolist()


@pytest.mark.parametrize("family", tiny.WRITERS)
def test_labels_get_the_likelihood_of_their_words(model, family):
    shots = {"shots": 1, "shots_from": [{"text": "a bank", "label": "bad"}]}
    predictor = tlkit.load(model(family), **ASK, **shots, top_k=2)
    expected = plain_scores(model(family), family, "film: a bank\nwas very dull\n\nfilm: we met (pair)\nwas")
    assert our_scores(predictor, "we met (pair)") == expected


def test_a_chat_model_is_asked_in_its_template(model, tmp_path):
    folder = shutil.copytree(model("gpt2"), tmp_path / "chat")
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.role }}={{ m.content }};{% endfor %}>")
    predictor = tlkit.load(folder, **ASK, shots=1, shots_from=[{"text": "a", "label": "good"}], top_k=2)
    prompt = "user=film: a\nwas;assistant=good;user=film: {text} {0}\nwas;>"
    assert our_scores(predictor, "{text} {0}") == plain_scores(folder, "gpt2", prompt, space="")


def test_shots_are_balanced_seeded_and_never_the_text_itself(model):
    rows = [row for at, row in enumerate(tiny.reviews(60)) if row["label"] == "good" or at < 6]

    def task(rows, **flags):
        return tlkit.load(model("t5"), **ASK, shots=4, shots_from=rows, **flags).task

    def texts(task):
        return [shot.text for shot in task.shots]

    first = task(rows)
    assert Counter(shot.label for shot in first.shots) == {"bad": 2, "good": 2}
    assert texts(first) == texts(task(rows[::-1])) != texts(task(rows, seed=2))
    ((window, _),) = first.encode([first.shots[0]], training=False)
    assert first.tokens.tokenizer.decode(window.ids).count("film:") == 4


def test_a_long_text_is_cut_and_the_prompts_own_words_stay(model):
    task = tlkit.load(model("gpt2"), **ASK, shots=2, shots_from=tiny.reviews(4), max_length=24).task
    ((window, _),) = task.encode([Example("we met " * 500)], training=False)
    text = task.tokens.tokenizer.decode(window.ids)
    assert (
        len(window.ids) <= 24 and window.truncated and text.startswith("film: we met") and text.endswith("\nwas very")
    )


def test_a_prompt_and_a_classifier_with_other_names_for_the_labels_are_compared(model, classifier, tmp_path):
    rows = [{**row, "label": int(row["label"] == "good")} for row in tiny.reviews(20, seed=1)]
    tuned = tlkit.evaluate(model=classifier, data=rows, label_map={"bad": "0", "good": "1"}, out=tmp_path / "tuned")
    asked = tlkit.evaluate(
        model=model("t5"), data=rows, prompt="{text}", labels=["0=bad", "1=good"], out=tmp_path / "asked"
    )
    for score in ("accuracy", "f1"):
        found = tlkit.compare(tmp_path / "tuned", tmp_path / "asked", by=score)["systems"]
        assert [system["mean"] for system in found] == pytest.approx([tuned[score], asked[score]])
    assert found[1]["verdict"] == "worse"
    with pytest.raises(TlkitError, match="own --model"):
        tlkit.evaluate(model=classifier, data=rows, out=classifier.path, overwrite=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"prompt": "was it good?"}, "needs {text}"),
        ({"prompt": "{text} {pair}"}, "needs {pair} in it if"),
        ({"labels": ["good"]}, "two or more classes"),
        ({"labels": ["0=good", "1=good"]}, "the same words"),
        ({"shots": 2}, "needs --shots-from"),
        ({"shots": 9, "shots_from": tiny.reviews(4)}, "only 4 distinct"),
        ({"shots": 1, "shots_from": tiny.reviews(4, labels=("good", "dull"))}, '"dull" is not one of'),
        ({"max_length": 4, "prompt": "{text} was a very good film"}, "alone are longer"),
    ],
)
def test_mistakes_are_named(model, flags, message):
    with pytest.raises(TlkitError, match=message):
        tlkit.predict(model=model("t5"), text="a", **{**ASK, **flags})
