# tlkit run ner/conll2003 --data FOLDER --out DIR
# FOLDER holds the splits, as train.txt, valid.txt and test.txt or as eng.train, eng.testa and eng.testb.
format_version: 1
command: finetune ner
description: CoNLL-2003 named entities, with document context (give --data)
model: google-bert/bert-base-cased
max_length: 256
context: document
batch_size: 4
learning_rate: 5e-5
epochs: 3
notes:
  - The data is CoNLL-2003, Reuters news labelled for Tjong Kim Sang and De Meulder (2003).
