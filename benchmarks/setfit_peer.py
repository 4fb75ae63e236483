"""SetFit, in an environment of its own. Train and test rows come on standard input."""

import json
import sys
import tempfile
import time

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

PAIRS_FOR_A_ROW = 10  # of each kind. Its paper has 20, and the library's default, every pair, is 37 times as many.

train, test = map(Dataset.from_list, json.load(sys.stdin))
with tempfile.TemporaryDirectory() as out:
    started = time.perf_counter()
    arguments = TrainingArguments(output_dir=out, num_iterations=PAIRS_FOR_A_ROW, save_strategy="no", report_to="none")
    trainer = Trainer(model=SetFitModel.from_pretrained(sys.argv[1]), args=arguments, train_dataset=train)
    trainer.train()
    trainer.model.save_pretrained(out)
    trained = time.perf_counter()
    predicted = trainer.model.predict(list(test["text"]))
    accuracy = sum(str(x) == gold for x, gold in zip(predicted, test["label"], strict=True)) / len(test)
ended = time.perf_counter()
print(json.dumps({"accuracy": accuracy, "seconds": ended - started, "scoring_seconds": ended - trained}))
