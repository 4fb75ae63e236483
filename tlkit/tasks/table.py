"""The tasks by name, and the one that a checkpoint was trained for."""

from tlkit.data.labels import are_placeholders
from tlkit.data.tags import TAG
from tlkit.errors import TlkitError
from tlkit.models.checkpoint import Checkpoint
from tlkit.tasks.base import ScoredTask
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify import Classify
from tlkit.tasks.clm import Clm
from tlkit.tasks.mlm import Mlm
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.tag import Tag

TASKS: dict[str, type[ScoredTask]] = {
    task.name: task for task in (Classify, MultiLabel, Regress, Ner, Tag, Qa, Choice, Seq2Seq, Mlm, Clm)
}


def task_of(checkpoint: Checkpoint) -> type[ScoredTask]:
    if checkpoint.record.get("task") in TASKS:
        return TASKS[checkpoint.record["task"]]
    problem = getattr(checkpoint.config, "problem_type", None)
    if checkpoint.head == "sequence" and len(checkpoint.labels) == 1:
        return Regress
    if checkpoint.head == "sequence" and problem == "multi_label_classification":
        return MultiLabel
    if checkpoint.head == "token" and not are_placeholders(checkpoint.labels):
        return Ner if any(map(TAG.fullmatch, Ner.model_labels(checkpoint))) else Tag
    if checkpoint.head == "sequence" and problem not in (None, "single_label_classification"):
        raise TlkitError(f"{checkpoint.name} gives several outputs for each text ({problem}), which tlkit can't read.")
    if checkpoint.head == "none" and checkpoint.config.architectures:
        raise TlkitError(
            f"{checkpoint.name} is a {checkpoint.config.architectures[0]}, which has no head that tlkit reads. "
            "Train a head with `tlkit finetune`, or get vectors with `tlkit extract`."
        )
    by_head = {"sequence": Classify, "token": Ner, "span": Qa, "choice": Choice, "seq2seq": Seq2Seq, "clm": Clm}
    return by_head.get(checkpoint.head, Mlm)
