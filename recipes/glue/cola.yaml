# The settings of cards/cola.
format_version: 6
command: glue
description: CoLA, is a sentence grammatical (Matthews correlation)
model: google-bert/bert-base-cased
tasks: [cola]
seeds: 1
batch_size: 32
learning_rate: 3e-5
epochs: 3
warmup: 0.1
weight_decay: 0.01
notes:
  - The data is CoLA, by Warstadt et al. (2019), as in GLUE (Wang et al., 2019).
long_text: cut
patience: 3
calibrate: false
