# The settings of transformers' published bert-base-cased results.
format_version: 1
command: glue
description: RTE, entailment in two classes (accuracy)
model: google-bert/bert-base-cased
tasks: [rte]
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
warmup: 0
weight_decay: 0
patience: 0
notes:
  - >-
    The data is RTE, by Dagan et al. (2006), Bar-Haim et al. (2006), Giampiccolo et al. (2007) and Bentivogli et al.
    (2009), as in GLUE (Wang et al., 2019).
