# The settings of cards/conll2003-roberta.
# --data is a folder of the splits, as train.txt, valid.txt and test.txt or as eng.train, eng.testa and eng.testb.
format_version: 6
command: finetune ner
description: CoNLL-2003 named entities with roberta-base, with document context (give --data)
model: FacebookAI/roberta-base
max_length: 512
context: document
decoding: sequence
vary_windows: false
learning_rate: 5e-5
epochs: 3
warmup: 0.1
weight_decay: 0.01
notes:
  - The data is CoNLL-2003, Reuters news labelled for Tjong Kim Sang and De Meulder (2003).
patience: 3
