description: Mask-Predict at the small size, trained for long enough that its iterations pay. Give it --data.
command: finetune tlkit.lab:MaskPredict
vocabulary_size: 2000
width: 128
inner_width: 256
depth: 2
dropout: 0
max_steps: 3000
batch_size: 48
eval_every: 750
learning_rate: 3e-3
notes: The data is German to English, of up to 10 English words, from Multi30k (Elliott et al. 2016), whose sentences were written for Flickr30K (Young et al. 2014) and translated by people.
