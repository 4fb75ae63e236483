description: Transformer-XL with and without its memory. Give it --data.
command: ablate
base: lab/xl
seeds: 2
changes:
  no-memory: {memory: 0}
notes: The data is abstracts from CSAbstruct (Cohan et al. 2019).
