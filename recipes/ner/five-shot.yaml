# tlkit run ner/five-shot --train conll2003-0.txt --test test.txt --out DIR
# The defaults choose everything. The model is named as it is the one that they choose for English.
format_version: 6
command: finetune ner
description: Named entities from five sentences for each type (give --train and --test)
model: FacebookAI/roberta-base
notes:
  - The training sentences are a draw of Huang et al.'s (2021) few-shot benchmark. The test set is whole.
