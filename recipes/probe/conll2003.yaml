# tlkit run probe/conll2003 --data FOLDER --out DIR
# The frozen rows of Table 7 in Devlin et al. (2019), whose training settings were not released.
format_version: 1
command: probe ner
description: The BERT paper's table of frozen features on CoNLL-2003, with a BiLSTM (give --data)
model: google-bert/bert-base-cased
max_length: 512
context: document
head: bilstm
features: ["0", "11", "12", "weighted:last12", "weighted:last4", "concat:last4"]
control: none
published_by: BERT paper
published:
  "0": 0.910
  "12": 0.949
  "11": 0.956
  "weighted:last12": 0.955
  "weighted:last4": 0.959
  "concat:last4": 0.961
