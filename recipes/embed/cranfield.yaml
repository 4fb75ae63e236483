# tlkit run embed/cranfield --data cranfield --out DIR
# The folder is in BEIR's layout. Training reads its corpus alone, and its judgements are scored before and after.
format_version: 6
command: finetune embed
description: Cranfield, a sentence embedder adapted to a corpus with no labels (give --data)
model: sentence-transformers/all-MiniLM-L6-v2
notes:
  - The documents, queries and judgements are the Cranfield collection's, by Cleverdon (1967).
