# The settings of cards/rte-roberta.
format_version: 6
command: glue
description: RTE with roberta-base (accuracy)
model: FacebookAI/roberta-base
tasks: [rte]
seeds: 1
batch_size: 16
learning_rate: 2e-5
epochs: 10
warmup: 0.06
weight_decay: 0.1
patience: 0
notes:
  - >-
    The data is RTE, by Dagan et al. (2006), Bar-Haim et al. (2006), Giampiccolo et al. (2007) and Bentivogli et al.
    (2009), as in GLUE (Wang et al., 2019).
long_text: cut
calibrate: false
