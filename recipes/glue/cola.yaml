# The settings of transformers' published bert-base-cased results.
format_version: 1
command: glue
description: CoLA, is a sentence grammatical (Matthews correlation)
model: google-bert/bert-base-cased
tasks: [cola]
max_length: 128
batch_size: 32
learning_rate: 2e-5
epochs: 3
warmup: 0
weight_decay: 0
patience: 0
