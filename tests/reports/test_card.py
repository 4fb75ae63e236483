import shlex

from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import tlkit
from tests import tiny


def test_the_card_holds_the_runs_scores_and_no_path(tagger, tmp_path_factory):
    card = ModelCard((tagger.path / "README.md").read_text())
    assert card.data.pipeline_tag == "token-classification"
    low, high = tagger.metrics["dev"]["intervals"]["f1"]
    assert f"| dev | {tagger.metrics['dev']['f1']:.2f} |" in card.text
    assert f"| 95% interval | {low:.2f} to {high:.2f} |" in card.text
    assert "--max-length 16" in card.text
    for name in ("README.md", "tlkit.json", "recipe.yaml", "config.json", "tokenizer_config.json"):
        assert str(tmp_path_factory.getbasetemp()) not in (tagger.path / name).read_text(), name


def test_users_text_stays_text(model, tmp_path):
    labels = ("<script>a</script>", "[b](http://example.org) | *c* `d`")
    train = tiny.write_jsonl(tmp_path / "$(it's) here.jsonl", tiny.reviews(30, labels=labels))
    run = tlkit.finetune("classify", model=model(), train=train, out=tmp_path / "run", max_steps=1)
    blocks = MarkdownIt().enable("table").parse(ModelCard((run.path / "README.md").read_text()).text)
    inline = [part for block in blocks for part in block.children or []]
    assert {part.type for part in inline} == {"text", "code_inline"}
    assert set(labels) <= {part.content for part in inline}
    (command,) = (block.content for block in blocks if block.type == "code_block")
    assert train.name in shlex.split(command)
