# tlkit run adapt/acl-arc-cpu --data citation_intent --corpus FILE... --out DIR
# The experiment of adapt/acl-arc, cut down to fit two CPU cores.
format_version: 6
command: adapt classify
description: DAPT and TAPT on ACL-ARC at a budget for a CPU (give --data and --corpus)
model: FacebookAI/roberta-base
seeds: 3
epochs: 2
freeze_layers: 6
batch_size: 8
learning_rate: 5e-5
best_by: macro_f1
dapt:
  max_tokens: 150000
  batch_size: 8
  <<: &objective
    learning_rate: 5e-5
    mask_rate: 0.15
    mask_split: 80/10/10
    sampled_softmax: false
    start_share: 0
tapt:
  epochs: 1
  <<: *objective
select: false
published:
  base: 0.630 ± 0.058
  dapt: 0.754 ± 0.025
  tapt: 0.674 ± 0.018
  both: 0.756 ± 0.038
notes:
  - The data is ACL-ARC, by Jurgens et al. (2018).
  - >-
    The published figures are test macro F1 over five seeds, from Gururangan et al. (2020). The budget here is far
    smaller, so this run neither confirms nor refutes them. DAPT reads 150,000 tokens, where theirs took 12,500 steps of
    2,048 sequences. TAPT is one epoch, where theirs was 100. Fine-tuning is two epochs of the top six layers,
    where theirs was up to ten epochs of the whole model.
long_text: cut
patience: 3
calibrate: false
