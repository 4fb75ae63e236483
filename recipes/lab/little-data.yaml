description: Ways to translate from 500 pairs. It needs lab-data/ and a run of lab/parent in runs/parent.
command: ablate
base: lab/small
seeds: 1
train: lab-data/little/train.csv
dev: lab-data/little/dev.csv
test: lab-data/little/test.csv
shared: {max_steps: 800, eval_every: 200, dropout: 0.1, learning_rate: 3e-3}
changes:
  parent: {model: runs/parent}
  new-embeddings: {model: runs/parent, reset: embeddings}
  new-inner-layers: {model: runs/parent, reset: inner}
  several-languages: {train: lab-data/little/languages.csv}
  back-translation:
    {task: "tlkit.lab:BackTranslation", source_text: lab-data/little/fr.txt, target_text: lab-data/little/en.txt, pair_copies: 4}
  unsupervised:
    {task: "tlkit.lab:BackTranslation", source_text: lab-data/little/fr.txt, target_text: lab-data/little/en.txt, pair_copies: 0}
notes: The data is French to English, of up to 10 English words, from Multi30k (Elliott et al. 2016), whose sentences were written for Flickr30K (Young et al. 2014) and translated by people.
