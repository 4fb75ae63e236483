description: Ranking and aligning images and sentences. Give it --data and --images.
command: finetune tlkit.lab:Aligner
epochs: 8
dropout: 0.2
learning_rate: 2e-3
