# The settings of transformers' published bert-base-cased results.
format_version: 6
command: glue
description: WNLI, pronouns as entailment (accuracy; left out of the average)
model: google-bert/bert-base-cased
tasks: [wnli]
seeds: 1
max_length: 128
long_text: cut
batch_size: 32
learning_rate: 2e-5
epochs: 5
warmup: 0
weight_decay: 0
patience: 0
notes:
  - The data is WNLI, made from the Winograd schemas of Levesque et al. (2012), as in GLUE (Wang et al., 2019).
calibrate: false
