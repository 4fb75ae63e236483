# tlkit run choice/swag --train train.csv --dev val.csv --out DIR
# The settings of Devlin et al. (2019).
format_version: 6
command: finetune choice
description: SWAG, the likeliest of four ways to go on (give --train and --dev)
model: google-bert/bert-base-uncased
max_length: 128
batch_size: 16
learning_rate: 2e-5
epochs: 3
notes:
  - The data is SWAG, by Zellers et al. (2018).
patience: 3
