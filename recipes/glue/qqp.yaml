# The settings of transformers' published bert-base-cased results.
format_version: 6
command: glue
description: QQP, duplicate questions (F1 and accuracy)
model: google-bert/bert-base-cased
tasks: [qqp]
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
  - The data is Quora Question Pairs, by Iyer, Dandekar and Csernai (2017), as in GLUE (Wang et al., 2019).
calibrate: false
