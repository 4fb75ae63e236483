description: A small Transformer for short sentences, which the lab's ablations change. Give it --data.
command: finetune tlkit.lab:Transformer
vocabulary_size: 2000
width: 128
inner_width: 256
depth: 2
dropout: 0
max_steps: 500
batch_size: 48
eval_every: 125
learning_rate: 4e-3
beams: 1
