# tlkit run pretrain/domain --train FILE... --out DIR
# The optimizer is that of Gururangan et al. (2020). Their batches were far larger, and their rates higher.
format_version: 6
command: pretrain
description: Continued pretraining of RoBERTa on a domain's text (give --train)
model: FacebookAI/roberta-base
max_length: 256
batch_size: 32
learning_rate: 5e-5
epochs: 3
warmup: 0.06
adam_beta2: 0.98
adam_epsilon: 1e-6
weight_decay: 0.01
mask_rate: 0.15
mask_split: 80/10/10
sampled_softmax: false
start_share: 0
