# tlkit run adapt/bc5cdr --data FOLDER --corpus FILE --out DIR
# `python -m benchmarks.adapt_data` writes the data. Every setting of training is left to the defaults.
format_version: 6
command: adapt ner
description: DAPT and TAPT of a two-layer BERT on 400 sentences of BC5CDR (give --data and --corpus)
model: google/bert_uncased_L-2_H-128_A-2
notes:
  - >-
    The data is BC5CDR, by Li et al. (2016), as prepared by Crichton et al. (2017). Train is 400 of its training sentences,
    drawn at random, and the corpus is the text of the other 4,160. Dev and test are whole.
