"""The learning curve of a run's labelled rows, for its report."""

from collections import Counter
from itertools import compress
from typing import Any

import numpy as np

from tlkit.console import silently
from tlkit.data.splits.groups import document_numbers, text_key
from tlkit.features.few_labels.learning_curve import learning_curve
from tlkit.features.sentence_vectors import SentenceVectors, of_pairs
from tlkit.training.setup import TrainingSetup
from tlkit.training.unlabelled.self_training import SelfTraining

LEAST_ROWS = 20
# All rows are embedded up to the first number, and beyond it a quarter of them, up to the second.
ALL_ROWS, MOST_ROWS = 1500, 8000
MOST_CELLS = 10**7  # rows times classes
CHARACTERS = 1000  # of each text


def curve_of(settings: Any, setup: TrainingSetup, afforded_rows: int) -> dict[str, Any]:
    """Return nothing where frozen vectors can't tell: those of a model that has seen labels would flatter."""
    task, train, model = setup.task, setup.known_by["train"], setup.pretrained
    if not (task.training.has_learning_curve and train.has_labelled_rows and model.is_plain_encoder):
        return {}
    labelled = [list(task.label_space.names(example)) for example in train]
    wanted = min(len(labelled), max(ALL_ROWS, len(labelled) // 4), afforded_rows, MOST_ROWS)
    wanted = min(wanted, MOST_CELLS // len(task.labels))
    if wanted < LEAST_ROWS or len(setup.lineage.labelled) or len(task.labels) ** 2 > MOST_CELLS:
        return {}
    taken = np.random.default_rng(0).permutation(len(labelled)) < wanted
    rows, counts = list(compress(train, taken)), Counter(name for names in labelled for name in names)
    known = setup.self_training.own_vectors if isinstance(setup.self_training, SelfTraining) else {}
    if all(example.text in known for example in rows):
        vectors = np.stack([known[example.text] for example in rows])
    else:
        with silently(True):
            embed = SentenceVectors(model, settings)
            vectors = embed(example.text[:CHARACTERS] for example in rows)
            if rows[0].pair is not None:
                vectors = of_pairs(vectors, embed((example.pair or "")[:CHARACTERS] for example in rows))
    gold = np.array([np.isin(task.labels, names) for names in compress(labelled, taken)])
    groups = list(compress(documents, taken)) if (documents := document_numbers(train)) else list(map(text_key, rows))
    numbers = np.unique(np.array(groups, object), return_inverse=True)[1]
    return learning_curve(vectors, gold, numbers, {name: counts[name] for name in task.labels})
