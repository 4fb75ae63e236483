"""`tlkit demo`."""

from pathlib import Path
from typing import Any

from tlkit import data
from tlkit.config.training import DemoSettings
from tlkit.console import quietly, say
from tlkit.jobs.evaluate.command import evaluate
from tlkit.jobs.extract.command import extract
from tlkit.jobs.finetune import finetune
from tlkit.jobs.load import load
from tlkit.jobs.pretrain import pretrain
from tlkit.jobs.signatures import with_settings
from tlkit.tasks.ner import Ner

SAMPLE = Path(data.__file__).with_name("sample")
SENTENCE = "Ada Lovelace wrote to the Royal Society from London."


@with_settings("demo")
def demo(**flags: Any) -> dict[str, Any]:
    """Run each job on a small model-labelled sample, and return each one's result."""
    settings = DemoSettings.parse(flags)
    train, dev, test = (SAMPLE / f"{split}.jsonl" for split in ("train", "dev", "test"))

    def writing(name: str) -> dict[str, Any]:
        return {"out": settings.out / name, "overwrite": True}

    with quietly(settings.quiet):
        say(f"The sample in {SAMPLE} is model-labelled.\n\n1/5 Continued pretraining")
        adapted = pretrain(
            model=settings.model, train=SAMPLE / "corpus.txt", epochs=2, batch_size=4, **writing("pretrained")
        )
        say("\n2/5 Fine-tuning for named entities")
        tagger = finetune(
            Ner, model=adapted, train=train, dev=dev, epochs=3, batch_size=8, learning_rate=1e-4, **writing(Ner.name)
        )
        say("\n3/5 Scoring on the test split")
        scores = evaluate(model=tagger, data=test)
        say("\n4/5 Tagging a sentence")
        (tagged,) = load(tagger).predict([SENTENCE])
        say("\n5/5 Extracting word vectors")
        store = extract(model=adapted, data=test, **writing("features"))
        say(f"\nThe results are in {settings.out}.\n")
    return {
        "pretrain": adapted.metrics,
        "finetune": tagger.metrics,
        "evaluate": scores,
        "predict": tagged,
        "extract": store.meta,
    }
