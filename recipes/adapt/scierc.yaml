# tlkit run adapt/scierc --data sciie --corpus FILE... --out DIR
# The settings of Gururangan et al. (2020), whose corpus for this task is computer science papers.
# A flag such as --dapt max_minutes=60 replaces that whole mapping.
format_version: 6
command: adapt classify
description: DAPT and TAPT on SciERC at the paper's full budget (give --data and --corpus)
model: FacebookAI/roberta-base
seeds: 5
learning_rate: 2e-5
batch_size: 16
epochs: 10
patience: 3
best_by: macro_f1
dapt:
  max_steps: 12500
  batch_size: 2048
  pack: true
  learning_rate: 5e-4
  <<: &optimizer
    warmup: 0.06
    adam_beta2: 0.98
    adam_epsilon: 1e-6
    weight_decay: 0.01
    patience: 0
    max_length: 512
    mask_rate: 0.15
    mask_split: 80/10/10
    sampled_softmax: false
    start_share: 0
tapt:
  epochs: 100
  batch_size: 256
  learning_rate: 1e-4
  <<: *optimizer
published:
  base: 0.773 ± 0.019
  dapt: 0.808 ± 0.015
  tapt: 0.793 ± 0.015
  both: 0.813 ± 0.018
notes:
  - The data is SciERC, by Luan et al. (2018).
  - >-
    The published figures are test macro F1 over five seeds, from Gururangan et al. (2020). Their DAPT was 12,500 steps
    of 2,048 sequences, and their TAPT 100 epochs.
select: false
long_text: cut
calibrate: false
