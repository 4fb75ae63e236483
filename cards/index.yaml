# The rows of the table in docs/reference/results.md. `python -m benchmarks.results` writes it.
- card: conll2003
  data: CoNLL-2003
  recipe: ner/conll2003
  published: {dev f1: "96.4", test f1: "92.4"}
  settings_tried: 3
  test_scored: 2
  headline: true
- card: conll2003-roberta
  data: CoNLL-2003
  recipe: ner/conll2003-roberta
  published: {dev f1: null, test f1: "93.3"}
  settings_tried: 1
  test_scored: 2
  headline: true
- card: litbank
  data: LitBank, nested entities
  recipe: spans/litbank
  flags: --seeds 3
  published: {dev f1: null, test f1: null}
  settings_tried: 2
  test_scored: 1
- card: five-shot-conll2003
  data: CoNLL-2003, one draw of five sentences a type
  recipe: ner/five-shot
  published: {test f1: "67.9"}
  test_scored: 1
- card: five-shot-wnut17
  data: WNUT-17, one draw of five sentences a type
  recipe: ner/five-shot
  published: {test f1: "30.5"}
  test_scored: 1
- card: semeval2010
  data: SemEval-2010 Task 8
  recipe: relations/semeval2010
  published: {test macro_f1: null}
  settings_tried: 1
  test_scored: 1
- card: cranfield
  data: Cranfield, with no labels
  recipe: embed/cranfield
  published: {test ndcg_at_10: null}
- card: cola
  data: CoLA
  recipe: glue/cola
  published: {dev matthews: "56.53"}
  test_scored: 0
  headline: true
- card: stsb
  data: STS-B
  recipe: glue/stsb
  published: {dev pearson: "88.64", dev spearman: "88.48"}
  test_scored: 0
  headline: true
- card: mrpc
  data: MRPC
  recipe: glue/mrpc
  flags: --seeds 3
  published: {dev f1: "88.85", dev accuracy: "84.07"}
  test_scored: 0
  headline: true
- card: rte
  data: RTE
  recipe: glue/rte
  flags: --seeds 3
  published: {dev accuracy: "65.70"}
  test_scored: 0
  headline: true
- card: sst2
  data: SST-2
  recipe: glue/sst2
  published: {dev accuracy: "92.32"}
  settings_tried: 2
  test_scored: 0
  headline: true
- card: mrpc-roberta
  data: MRPC
  recipe: glue/mrpc-roberta
  published: {dev accuracy: "90.2", dev f1: null}
  settings_tried: 1
  test_scored: 0
  headline: true
- card: rte-roberta
  data: RTE
  recipe: glue/rte-roberta
  published: {dev accuracy: "78.7"}
  settings_tried: 2
  test_scored: 0
  headline: true
- card: wnli
  data: WNLI, not in GLUE's average
  recipe: glue/wnli
  published: {dev accuracy: "56.34"}
  test_scored: 0
- card: qqp-slice
  data: QQP, a slice, not comparable
  recipe: glue/qqp
  flags: --max-steps 150
  published: {dev f1: null, dev accuracy: null}
  test_scored: 0
- card: qnli-slice
  data: QNLI, a slice, not comparable
  recipe: glue/qnli
  flags: --max-steps 150
  published: {dev accuracy: null}
  test_scored: 0
- card: mnli-slice
  data: MNLI, a slice, not comparable
  recipe: glue/mnli
  flags: --max-steps 150
  published: {dev accuracy: null}
  test_scored: 0
- card: multi30k
  data: Multi30k, English to German
  recipe: seq2seq/multi30k
  flags: --max-steps 150
  published: {test bleu: null}
  headline: true
- card: geoquery
  data: GeoQuery
  recipe: seq2seq/geoquery
  published: {dev exact_match: null, test uncased_match: null}
- card: regex
  data: NL-RX-Synth, a held-out tenth
  recipe: seq2seq/regex
  published: {dev exact_match: null}
