# The tables that `python -m benchmarks.results` writes into docs/reference/results.md and the README.
# A page asks for a table by its name, between `<!-- python -m benchmarks.results: NAME -->` and `<!-- end -->`.

# Runs of packaged recipes. A test checks that each recipe still has the settings of its card.
recipes:
  - card: conll2003
    table: conll2003
    data: CoNLL-2003
    recipe: ner/conll2003
    published: {dev f1: "96.4", test f1: "92.4"}
    settings_tried: 3
    test_scored: 2
    headline: test f1
  - card: conll2003-roberta
    table: conll2003
    data: CoNLL-2003
    recipe: ner/conll2003-roberta
    published: {dev f1: null, test f1: "93.3 (LUKE-base)"}
    settings_tried: 1
    test_scored: 2
    headline: test f1
  - card: cola
    table: glue
    data: CoLA
    recipe: glue/cola
    published: {dev matthews: "56.53"}
    test_scored: 0
  - card: stsb
    table: glue
    data: STS-B
    recipe: glue/stsb
    published: {dev pearson: "88.64", dev spearman: "88.48"}
    test_scored: 0
    headline: dev pearson
  - card: mrpc
    table: glue
    data: MRPC
    recipe: glue/mrpc
    flags: --seeds 3
    published: {dev f1: "88.85", dev accuracy: "84.07"}
    test_scored: 0
    headline: dev f1
  - card: rte
    table: glue
    data: RTE
    recipe: glue/rte
    flags: --seeds 3
    published: {dev accuracy: "65.70"}
    test_scored: 0
  - card: sst2
    table: glue
    data: SST-2
    recipe: glue/sst2
    published: {dev accuracy: "92.32"}
    settings_tried: 2
    test_scored: 0
    headline: dev accuracy
  - card: mrpc-roberta
    table: glue
    data: MRPC
    recipe: glue/mrpc-roberta
    published: {dev accuracy: "90.2", dev f1: null}
    settings_tried: 1
    test_scored: 0
  - card: rte-roberta
    table: glue
    data: RTE
    recipe: glue/rte-roberta
    published: {dev accuracy: "78.7"}
    settings_tried: 2
    test_scored: 0
  - card: wnli
    table: glue
    data: WNLI, not in GLUE's average
    recipe: glue/wnli
    published: {dev accuracy: "56.34"}
    test_scored: 0
  - card: qqp-slice
    table: glue-slices
    data: QQP, a slice
    recipe: glue/qqp
    flags: --max-steps 150
    published: {dev f1: null, dev accuracy: null}
    test_scored: 0
  - card: qnli-slice
    table: glue-slices
    data: QNLI, a slice
    recipe: glue/qnli
    flags: --max-steps 150
    published: {dev accuracy: null}
    test_scored: 0
  - card: mnli-slice
    table: glue-slices
    data: MNLI, a slice
    recipe: glue/mnli
    flags: --max-steps 150
    published: {dev accuracy: null}
    test_scored: 0
  - card: multi30k
    table: seq2seq
    data: Multi30k, English to German
    recipe: seq2seq/multi30k
    flags: --max-steps 150
    published: {test bleu: null}
  - card: geoquery
    table: seq2seq
    data: GeoQuery
    recipe: seq2seq/geoquery
    published: {dev exact_match: null, test uncased_match: null}
  - card: regex
    table: seq2seq
    data: NL-RX-Synth, a held-out tenth
    recipe: seq2seq/regex
    published: {dev exact_match: null}
  # These cards are shown under `tables`.
  - card: litbank
    recipe: spans/litbank
    flags: --seeds 3
  - card: five-shot-conll2003
    recipe: ner/five-shot
  - card: five-shot-wnut17
    recipe: ner/five-shot
  - card: semeval2010
    recipe: relations/semeval2010
  - card: cranfield
    recipe: embed/cranfield

# A table is one of three kinds:
#   comparison: the systems of a card of `adapt` or `ablate`, with their `names`, and more `columns` by path.
#   probes: the probes of a card of `probe`.
#   rows: cells under each card. `{test.f1}` is a path in the card's metrics.json, `{minutes}` is the training time of one
#     seed, and `{link}` leads to the card. A figure that is written out is a published one, or from a run with no card.
tables:
  litbank:
    header: [Tagger, Dev F1, Test F1, Test recall of inner entities, Minutes a seed]
    rows:
      litbank:
        - ["[`spans`]({link})", "{dev.f1}", "{test.f1}", "69.8", "{minutes}"]
        - ["`ner`, trained on the outermost entities", "", "56.1", "27.7", ""]
        - ["`ner`, trained on the innermost entities", "", "58.1", "60.2", ""]
  five-shot:
    header: [Data, Draw 1, Draw 2, Draw 3, Mean, "FFF-NER, mean of ten draws", Minutes for draw 1]
    rows:
      five-shot-conll2003:
        - ["[CoNLL-2003]({link})", "{test.f1}", "66.4", "74.5", "69.0", "67.9", "{minutes}"]
      five-shot-wnut17:
        - ["[WNUT-17]({link})", "{test.f1}", "42.4", "35.7", "39.2", "30.5", "{minutes}"]
  clinc150-static:
    header: [Model, Dev macro F1, Test macro F1, MB, Texts a second]
    rows:
      clinc150-static:
        - ["The teacher, MiniLM", "93.8", "92.7", "91", "1,974"]
        - ["[The static student]({link})", "{dev.macro_f1}", "{test.macro_f1}", "47", "45,729"]
  semeval2010:
    header: [Task, Official macro F1 on test, Minutes]
    rows:
      semeval2010:
        - ["[`relations`]({link})", "{test.macro_f1}", "{minutes}"]
        - ["`classify`, on the same text with its entities marked", "78.1", ""]
  bc5cdr:
    comparison: bc5cdr
    names:
      base: "`base`: no more pretraining"
      dapt: "`dapt`: pretrained on the corpus"
      tapt: "`tapt`: pretrained on the labelled text"
      both: "`both`: the corpus, then the labelled text"
  bc5cdr-pretraining:
    header: [Stage, Held-out perplexity before, After, Minutes on one core in fp32]
    rows:
      bc5cdr:
        - ["`dapt`", "{pretraining.dapt.before.perplexity}", "{pretraining.dapt.dev.perplexity}", "{pretraining.dapt.minutes}"]
        - ["`tapt`", "{pretraining.tapt.before.perplexity}", "{pretraining.tapt.dev.perplexity}", "{pretraining.tapt.minutes}"]
  swag:
    header: [Data and card, Model, Accuracy, Chance]
    rows:
      swag-sample:
        - ["[A sample of SWAG]({link})", bert-base-uncased, "{dev.accuracy}", "25.0"]
  probe-conll2003:
    probes: probe-conll2003
  probe-stacked:
    digits: 2
    header: ["Concat of layers 9-12", Dev F1, Test F1]
    rows:
      probe-conll2003-stacked:
        - [bert-base-cased alone, "94.90", ""]
        - ["[bert-base-cased and bert-base-uncased, stacked]({link})", "{dev.f1}", "{test.f1}"]
        - [A public replication with both models and a BiLSTM-CRF, "96.15", "92.30"]
  cranfield:
    header: [Ranking, All 225 queries, The 113 odd queries, The 112 even queries]
    rows:
      cranfield:
        - [BM25 alone, "{test.bm25.ndcg_at_10}", "39.1", "37.4"]
        - ["Vectors, before training", "{test_before.ndcg_at_10}", "38.7", "40.5"]
        - ["Vectors, [after training]({link})", "{test.ndcg_at_10}", "43.4", "42.5"]
        - ["Gain of the vectors (95% interval)", "{test.gain}", "", ""]
        - ["Hybrid of vectors and BM25, before training", "{test_before.hybrid.ndcg_at_10}", "43.0", "43.2"]
        - ["Hybrid, after training", "{test.hybrid.ndcg_at_10}", "44.9", "43.9"]
        - ["Gain of the hybrid (95% interval)", "{test.gain.hybrid}", "", ""]
  lab-transformer:
    header: [Model, Test BLEU, Control, Minutes]
    rows:
      lab-transformer:
        - ["[Transformer]({link})", "{test.bleu}", "{test_wrong_source.bleu}", "{minutes}"]
  lab-architectures:
    comparison: lab-architectures
    columns: {Control: test_wrong_source.bleu}
    names:
      base: Transformer
      no-encoder-ff: No feed-forward layers in the encoder
      no-decoder-ff: No feed-forward layers in the decoder
      no-ff: No feed-forward layers at all
      learned-positions: Learned positions
      stretched: Sinusoids of four times the wavelength
      shared-keys: One matrix for keys and queries
      sandwich: Sandwich Transformer
      evolved: Evolved Transformer
      universal: Universal Transformer
      gru: GRU with attention
      gru-no-attention: GRU without attention
      mask-predict: Mask-Predict
  lab-copy:
    comparison: lab-copy
    columns: {Control: test_wrong_source.chrf}
    names:
      base: Transformer
      universal: Universal Transformer
      universal-no-halting: Universal Transformer without halting
  lab-parent:
    header: [Search, Test BLEU, "Search errors, %", "Empty outputs, %", "Cut short, %", Control]
    rows:
      lab-parent:
        - - "[Greedy]({link})"
          - "{test.bleu}"
          - "{test_exact_search.greedy_search_errors}"
          - "{test_exact_search.greedy_empty}"
          - ""
          - "{test_wrong_source.bleu}"
        - - A beam of four
          - "{test_exact_search.beam_bleu}"
          - "{test_exact_search.beam_search_errors}"
          - "{test_exact_search.beam_empty}"
          - ""
          - ""
        - [Exact, "{test_exact_search.bleu}", "", "{test_exact_search.exact_empty}", "{test_exact_search.capped}", ""]
  lab-mask-predict:
    header: [Iterations, Test BLEU, Sentences a second, Control]
    rows:
      lab-mask-predict:
        - ["1", "{test_iterations_1.bleu}", "1,322", ""]
        - ["2", "{test_iterations_2.bleu}", "837", ""]
        - ["4", "{test_iterations_4.bleu}", "453", ""]
        - ["10 ([card]({link}))", "{test.bleu}", "200", "{test_wrong_source.bleu}"]
  lab-little-data:
    comparison: lab-little-data
    columns: {Control: test_wrong_source.bleu}
    names:
      base: The 500 pairs alone
      parent: Started from the German parent
      new-embeddings: The parent with new embeddings
      new-inner-layers: The parent with new inner layers
      several-languages: Several languages in one model
      back-translation: Back-translation
      unsupervised: Back-translation with no pairs
  lab-memory:
    comparison: lab-memory
    digits: 0
    columns:
      Perplexity per token: test.perplexity
      "Per token, with a longer memory": test_longer_memory.perplexity
      "Control, per token": test_unigram_counts.perplexity
    names: {base: Transformer-XL, no-memory: Trained with no memory}
  lab-retrieval:
    comparison: lab-retrieval
    columns:
      "Recall at 1, images": test.image_recall_1
      "Recall at 1, sentences": test.caption_recall_1
      Control: test_wrong_image.mean_recall
    names: {base: Aligner, no-rnn: Without the RNN}
  lab-captions:
    comparison: lab-captions
    columns: {Control: test_wrong_image.bleu}
    names: {base: Captioner, no-image: Trained without the image}
