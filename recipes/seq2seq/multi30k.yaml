# tlkit run seq2seq/multi30k --train train.en --train-target train.de --dev val.en --dev-target val.de \
#   --test test_2016_flickr.en --test-target test_2016_flickr.de --out DIR
format_version: 6
command: finetune seq2seq
description: Multi30k, picture captions from English to German (give each split and its targets)
model: google-t5/t5-small
prefix: "translate English to German:"
max_length: 128
batch_size: 32
learning_rate: 3e-4
label_smoothing: 0.1
epochs: 3
best_by: bleu
score_before: true
compare_decodings: true
notes:
  - The data is Multi30k, by Elliott et al. (2016), which translates the captions of Flickr30K (Young et al., 2014).
patience: 3
