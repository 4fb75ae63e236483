# The settings of cards/sst2.
format_version: 6
command: glue
description: SST-2, the sentiment of film reviews (accuracy)
model: google-bert/bert-base-cased
tasks: [sst2]
seeds: 1
max_length: 128
long_text: cut
batch_size: 32
learning_rate: 2e-5
epochs: 2
warmup: 0
weight_decay: 0
patience: 0
notes:
  - The data is SST-2, by Socher et al. (2013), as in GLUE (Wang et al., 2019).
calibrate: false
