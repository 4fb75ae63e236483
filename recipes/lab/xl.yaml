description: A small Transformer-XL. Give it --data.
command: finetune tlkit.lab:TransformerXl
vocabulary_size: 2000
width: 128
inner_width: 256
depth: 2
segment: 32
memory: 32
epochs: 3
learning_rate: 4e-3
