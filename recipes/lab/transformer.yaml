description: A Transformer from scratch for Multi30k, sized for a CPU. Give it --data.
command: finetune tlkit.lab:Transformer
vocabulary_size: 5000
depth: 2
epochs: 6
learning_rate: 2e-3
beams: 1
notes: The data is German to English from Multi30k (Elliott et al. 2016), whose sentences were written for Flickr30K (Young et al. 2014) and translated by people.
