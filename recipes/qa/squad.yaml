# tlkit run qa/squad --train train-v1.1.json --dev dev-v1.1.json --out DIR
# The settings of Devlin et al. (2019). With the files of SQuAD 2.0, it also learns when to give no answer.
format_version: 6
command: finetune qa
description: SQuAD, answers that are pieces of a paragraph (give --train and --dev)
model: google-bert/bert-base-uncased
max_length: 384
batch_size: 32
learning_rate: 5e-5
epochs: 3
notes:
  - The data is SQuAD, by Rajpurkar et al. (2016, 2018).
patience: 3
