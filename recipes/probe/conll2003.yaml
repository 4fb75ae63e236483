# tlkit run probe/conll2003 --data FOLDER --out DIR
# The frozen rows of Table 7 in Devlin et al. (2019), whose training settings were not released.
format_version: 6
command: probe ner
description: The BERT paper's table of frozen features on CoNLL-2003, with a BiLSTM (give --data)
model: google-bert/bert-base-cased
max_length: 512
context: document
head: bilstm
features: ["concat:last4", "weighted:last4", "weighted:last12", "11", "12", "0"]
decoding: sequence
control: none
epochs: 8
batch_size: 64
learning_rate: 0.001
dropout: 0.35
published_by: BERT paper
published:
  "0": 0.910
  "12": 0.949
  "11": 0.956
  "weighted:last12": 0.955
  "weighted:last4": 0.959
  "concat:last4": 0.961
notes:
  - The data is CoNLL-2003 English, by Tjong Kim Sang and De Meulder (2003).
  - The published figures are from Table 7 of Devlin et al. (2019), and are means of five runs. Each of ours is one run.
