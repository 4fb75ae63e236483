"""The settings class of each command."""

from tlkit.config import experiments, features, prediction, probe, settings, task_runs
from tlkit.config.fields import Settings

FINETUNE_SETTINGS: dict[str, type[settings.FinetuneSettings]] = {
    "classify": settings.ClassifySettings,
    "regress": settings.RegressSettings,
    "ner": settings.NerSettings,
    "tag": settings.TagSettings,
    "qa": task_runs.QaSettings,
    "choice": task_runs.ChoiceSettings,
    "seq2seq": task_runs.Seq2SeqSettings,
}
CHECK_SETTINGS: dict[str, type[settings.CheckSettings]] = {
    **dict.fromkeys(FINETUNE_SETTINGS, settings.CheckSettings),
    "classify": settings.CheckClassifySettings,
    "choice": task_runs.CheckChoiceSettings,
    "seq2seq": task_runs.CheckSeq2SeqSettings,
}
PROBE_SETTINGS: dict[str, type[probe.ProbeSettings]] = {
    "classify": probe.ProbeClassifySettings,
    "regress": probe.ProbeRegressSettings,
    "ner": probe.ProbeNerSettings,
    "tag": probe.ProbeTagSettings,
}
ADAPT_SETTINGS: dict[str, type[Settings]] = {
    "classify": experiments.AdaptClassifySettings,
    "regress": experiments.AdaptRegressSettings,
    "ner": experiments.AdaptNerSettings,
    "tag": experiments.AdaptTagSettings,
    "qa": experiments.AdaptQaSettings,
    "choice": experiments.AdaptChoiceSettings,
}
SEARCH_SETTINGS: dict[str, type[Settings]] = {
    "classify": experiments.SearchClassifySettings,
    "regress": experiments.SearchRegressSettings,
    "ner": experiments.SearchNerSettings,
    "tag": experiments.SearchTagSettings,
    "qa": experiments.SearchQaSettings,
    "choice": experiments.SearchChoiceSettings,
    "seq2seq": experiments.SearchSeq2SeqSettings,
}

# The commands that a recipe can name, as they are typed.
COMMAND_SETTINGS: dict[str, type[Settings]] = {
    "pretrain": settings.PretrainSettings,
    **{f"finetune {task}": kind for task, kind in FINETUNE_SETTINGS.items()},
    **{f"check {task}": kind for task, kind in CHECK_SETTINGS.items()},
    **{f"probe {task}": kind for task, kind in PROBE_SETTINGS.items()},
    **{f"adapt {task}": kind for task, kind in ADAPT_SETTINGS.items()},
    **{f"search {task}": kind for task, kind in SEARCH_SETTINGS.items()},
    "compare": experiments.CompareSettings,
    "glue": settings.GlueSettings,
    "evaluate": prediction.EvaluateSettings,
    "predict": prediction.PredictSettings,
    "extract": features.ExtractSettings,
    "attention": features.AttentionSettings,
    "export": features.ExportSettings,
}
