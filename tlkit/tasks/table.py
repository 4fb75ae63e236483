"""The tasks by name, and the one that a checkpoint was trained for."""

from tlkit.data.labels import are_placeholders
from tlkit.data.tags import TAG
from tlkit.errors import TlkitError
from tlkit.models.pretrained import PretrainedModel
from tlkit.tasks.choice import Choice
from tlkit.tasks.classify import Classify
from tlkit.tasks.language_models.clm import Clm
from tlkit.tasks.language_models.mlm import Mlm
from tlkit.tasks.multilabel import MultiLabel
from tlkit.tasks.ner import Ner
from tlkit.tasks.qa import Qa
from tlkit.tasks.regress import Regress
from tlkit.tasks.seq2seq import Seq2Seq
from tlkit.tasks.tag import Tag
from tlkit.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Classify, MultiLabel, Regress, Ner, Tag, Qa, Choice, Seq2Seq, Mlm, Clm)
}


def task_of(pretrained: PretrainedModel) -> type[Task]:
    if pretrained.record.get("task") in TASKS:
        return TASKS[pretrained.record["task"]]
    problem = getattr(pretrained.config, "problem_type", None)
    if pretrained.head == "sequence" and len(pretrained.labels) == 1:
        return Regress
    if pretrained.head == "sequence" and problem == "multi_label_classification":
        return MultiLabel
    if pretrained.head == "token" and not are_placeholders(pretrained.labels):
        return Ner if any(map(TAG.fullmatch, Ner.model_labels(pretrained))) else Tag
    if pretrained.head == "sequence" and problem not in (None, "single_label_classification"):
        raise TlkitError(f"{pretrained.name} gives several outputs for each text ({problem}), which tlkit can't read.")
    if pretrained.head == "none" and pretrained.config.architectures:
        raise TlkitError(
            f"{pretrained.name} is a {pretrained.config.architectures[0]}, which has no head that tlkit reads. "
            "Train a head with `tlkit finetune`, or get vectors with `tlkit extract`."
        )
    by_head = {"sequence": Classify, "token": Ner, "span": Qa, "choice": Choice, "seq2seq": Seq2Seq, "clm": Clm}
    return by_head.get(pretrained.head, Mlm)
