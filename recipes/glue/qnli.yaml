# The settings of transformers' published bert-base-cased results.
format_version: 6
command: glue
description: QNLI, does a sentence answer a question (accuracy)
model: google-bert/bert-base-cased
tasks: [qnli]
seeds: 1
max_length: 128
long_text: cut
batch_size: 32
learning_rate: 2e-5
epochs: 3
warmup: 0
weight_decay: 0
patience: 0
notes:
  - The data is QNLI, made from SQuAD by Rajpurkar et al. (2016), as in GLUE (Wang et al., 2019).
calibrate: false
