# The settings of cards/stsb.
format_version: 6
command: glue
description: STS-B, the similarity of two sentences (Pearson and Spearman)
model: google-bert/bert-base-cased
tasks: [stsb]
seeds: 1
batch_size: 16
learning_rate: 3e-5
epochs: 3
warmup: 0.1
weight_decay: 0.01
notes:
  - The data is STS-B, by Cer et al. (2017), as in GLUE (Wang et al., 2019).
long_text: cut
patience: 3
calibrate: false
