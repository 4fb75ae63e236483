# tlkit run features/sum-last4 --data FILE --out DIR
format_version: 6
command: extract
description: A vector for each word, the sum of BERT's last four layers (give --data)
model: google-bert/bert-base-cased
layers: last4
combine: sum
level: word
word_pool: first
