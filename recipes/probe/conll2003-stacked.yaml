# tlkit run probe/conll2003-stacked --data FOLDER --out DIR
# The settings of cards/probe-conll2003-stacked. Its head is that of probe/conll2003.
format_version: 6
command: probe ner
description: Frozen cased and uncased BERT side by side on CoNLL-2003, with a BiLSTM (give --data)
model: [google-bert/bert-base-cased, google-bert/bert-base-uncased]
stack: true
max_length: 512
context: document
head: bilstm
features: ["concat:last4"]
decoding: sequence
control: none
epochs: 8
batch_size: 64
learning_rate: 0.001
dropout: 0.35
notes:
  - The data is CoNLL-2003 English, by Tjong Kim Sang and De Meulder (2003).
