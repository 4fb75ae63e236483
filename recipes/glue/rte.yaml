# The settings of cards/rte.
format_version: 6
command: glue
description: RTE, entailment in two classes (accuracy)
model: google-bert/bert-base-cased
tasks: [rte]
seeds: 1
max_length: 128
long_text: cut
batch_size: 32
learning_rate: 3e-5
epochs: 3
warmup: 0.1
weight_decay: 0.01
notes:
  - >-
    The data is RTE, by Dagan et al. (2006), Bar-Haim et al. (2006), Giampiccolo et al. (2007) and Bentivogli et al.
    (2009), as in GLUE (Wang et al., 2019).
patience: 3
calibrate: false
