# tlkit run seq2seq/regex --train src.txt --train-target targ.txt --out DIR
# The data has no splits, so a tenth is held out.
format_version: 6
command: finetune seq2seq
description: NL-RX-Synth, from a description to a regular expression (give --train and --train-target)
model: google-t5/t5-small
max_length: 128
batch_size: 32
learning_rate: 1e-3
epochs: 1
best_by: exact_match
notes:
  - The data is NL-RX-Synth, by Locascio et al. (2016).
  - Exact match compares the text of two expressions, so one that is equivalent and spelled otherwise counts as wrong.
patience: 3
