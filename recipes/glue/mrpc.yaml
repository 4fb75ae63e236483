# The settings of cards/mrpc.
format_version: 6
command: glue
description: MRPC, paraphrases in news (F1 and accuracy)
model: google-bert/bert-base-cased
tasks: [mrpc]
seeds: 1
batch_size: 16
learning_rate: 3e-5
epochs: 3
warmup: 0.1
weight_decay: 0.01
notes:
  - The data is MRPC, by Dolan and Brockett (2005), as in GLUE (Wang et al., 2019).
long_text: cut
patience: 3
calibrate: false
