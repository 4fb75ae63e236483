# The settings of cards/litbank. Those of training are what the defaults choose.
# --data holds the folders train, dev and test, of BRAT files. `python -m benchmarks.nested` writes them.
format_version: 6
command: finetune spans
description: LitBank's nested entities with a two-layer BERT (give --data)
model: google/bert_uncased_L-2_H-128_A-2
learning_rate: 0.00043
epochs: 3
batch_size: 4
patience: 0
refit: false
notes:
  - >-
    The data is LitBank (CC BY 4.0), passages of 100 English novels labelled for Bamman, Popat and Shen (2019). In the
    order of their names, each ninth document of ten is dev, and each tenth is test.
