description: A Transformer for Multi30k with the published settings of Transformer-Tiny, for a GPU. Give it --data.
command: finetune tlkit.lab:Transformer
vocabulary_size: 10000
width: 128
inner_width: 256
depth: 4
heads: 4
dropout: 0.3
max_steps: 8000
batch_size: 512
learning_rate: 5e-3
warmup: 0.25
eval_every: 500
beams: 5
