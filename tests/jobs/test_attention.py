import base64
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
import transformers

import tlkit
from tests import tiny
from tlkit import TlkitError


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(text)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_page_holds_transformers_weights(model, tmp_path, family):
    page = Page(tlkit.attention(model=model(family), text="we met", pair="in Oslo", out=tmp_path / "a.html"))
    inputs = transformers.AutoTokenizer.from_pretrained(model(family))("we met", "in Oslo", return_tensors="pt")
    plain = transformers.AutoModel.from_pretrained(model(family), attn_implementation="eager")
    expected = torch.cat(plain(**inputs, output_attentions=True).attentions).detach().numpy()
    found = (np.frombuffer(base64.b64decode(page.texts["script"][0]), np.uint8) / 255) ** 2
    np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=0.004)
    assert len(page.texts["bdi"]) == 2 * expected.shape[-1] and "Oslo" in page.texts["bdi"]


def test_text_stays_text(model, tmp_path):
    text = "</script><img src=x onerror=alert(1)> {{ 7*7 }} \"' &amp; <!--"
    page = Page(tlkit.attention(model=model("roberta"), text=text, out=tmp_path / "a.html"))
    assert page.texts["blockquote"] == [text] and len(page.texts["script"]) == 2
    assert not any(tag == "img" or {"src", "onerror"} & set(names) for tag, names in page.tags)


def test_mistakes_are_refused_and_nothing_is_replaced(model, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    cases = [
        ({"text": "we " * 300}, "302 tokens, and a page shows up to 256"),
        ({"text": " "}, "is empty"),
        ({"out": tmp_path / "a.png"}, r"End --out in \.html"),
        ({"out": tmp_path / "mine.html"}, "exists"),
    ]
    for flags, message in cases:
        with pytest.raises(TlkitError, match=message):
            tlkit.attention(**{"model": model(), "text": "we", "out": tmp_path / "a.html", **flags})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
