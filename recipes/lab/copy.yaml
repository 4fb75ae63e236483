description: The Universal Transformer beside the plain one, on copying longer strings than it was trained on. It needs lab-data/.
command: ablate
base: lab/small
seeds: 3
data: lab-data/copy
shared: {width: 64, inner_width: 128, depth: 3, dropout: 0, label_smoothing: 0, random_offset: 15, best_by: chrf, max_steps: 800, eval_every: 200}
changes:
  universal: {cells: universal}
  universal-no-halting: {cells: universal, halting: false}
notes: The strings are random digits, 1 to 10 in training and 11 to 20 in the test.
