# The settings of transformers' published bert-base-cased results.
format_version: 1
command: glue
description: STS-B, the similarity of two sentences (Pearson and Spearman)
model: google-bert/bert-base-cased
tasks: [stsb]
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
warmup: 0
weight_decay: 0
patience: 0
notes:
  - The data is STS-B, by Cer et al. (2017), as in GLUE (Wang et al., 2019).
