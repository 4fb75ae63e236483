description: The RNN that describes images. Give it --data and --images.
command: finetune tlkit.lab:Captioner
epochs: 8
eval_every: 126
dropout: 0.3
learning_rate: 2e-3
beams: 3
