# tlkit run relations/semeval2010 --train TRAIN_FILE.TXT --test TEST_FILE_FULL.TXT --out DIR
# `macro_f1` is the task's official score: the mean over nine relations, with their direction, and without Other.
format_version: 6
command: finetune relations
description: SemEval-2010 Task 8, directed relations between two nouns, with a small model (give --train and --test)
model: sentence-transformers/all-MiniLM-L6-v2
notes:
  - The data is SemEval-2010 Task 8 (CC BY 3.0), labelled for Hendrickx et al. (2010).
