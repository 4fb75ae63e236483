description: The small Transformer, trained for longer and scored with exact search too. Give it --data.
command: finetune tlkit.lab:Transformer
vocabulary_size: 2000
width: 128
inner_width: 256
depth: 2
dropout: 0
max_steps: 1000
batch_size: 48
eval_every: 250
learning_rate: 4e-3
beams: 1
also_exact: 300
notes: The data is German to English, of up to 10 English words, from Multi30k (Elliott et al. 2016), whose sentences were written for Flickr30K (Young et al. 2014) and translated by people.
