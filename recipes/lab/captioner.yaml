description: The RNN that describes images. Give it --data and --images.
command: finetune tlkit.lab:Captioner
epochs: 12
eval_every: 126
dropout: 0.3
learning_rate: 2e-3
beams: 3
notes: The data is 1,000 images of Flickr8k, with the captions that people wrote for them (Hodosh et al. 2013).
