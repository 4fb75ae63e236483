# tlkit run seq2seq/geoquery --data FOLDER --out DIR
# FOLDER holds the splits, with a question, ||| and its query on each line.
format_version: 6
command: finetune seq2seq
description: GeoQuery, from a question to SQL (give --data)
model: google-t5/t5-small
max_length: 512
batch_size: 8
learning_rate: 1e-3
epochs: 5
patience: 0
best_by: exact_match
notes:
  - The data is GeoQuery, by Zelle and Mooney (1996), with the SQL of Iyer et al. (2017) as Finegan-Dollak et al. (2018) publish it.
  - Exact match compares the text of two queries, so one that gives the same rows and is spelled otherwise counts as wrong.
  - The test file writes SQL's keywords in lower case, and train and dev in capitals. On test, read uncased_match.
