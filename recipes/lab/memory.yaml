description: Transformer-XL with and without its memory. It needs lab-data/.
command: ablate
base: lab/xl
seeds: 2
data: lab-data/abstracts
changes:
  no-memory: {memory: 0}
notes: The data is abstracts from CSAbstruct (Cohan et al. 2019).
