description: Ranking and aligning images and sentences. Give it --data and --images.
command: finetune tlkit.lab:Aligner
epochs: 12
dropout: 0.2
learning_rate: 2e-3
notes: The data is 1,000 images of Flickr8k, with the captions that people wrote for them (Hodosh et al. 2013).
