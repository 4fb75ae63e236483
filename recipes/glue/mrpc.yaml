# The settings of transformers' published bert-base-cased results.
format_version: 1
command: glue
description: MRPC, paraphrases in news (F1 and accuracy)
model: google-bert/bert-base-cased
tasks: [mrpc]
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 5
warmup: 0
weight_decay: 0
patience: 0
notes:
  - The data is MRPC, by Dolan and Brockett (2005), as in GLUE (Wang et al., 2019).
