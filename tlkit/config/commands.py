"""The settings class of each command."""

from tlkit.config import experiments, probe, settings
from tlkit.config.fields import Settings

FINETUNE_SETTINGS: dict[str, type[settings.FinetuneSettings]] = {
    "classify": settings.ClassifySettings,
    "regress": settings.RegressSettings,
    "ner": settings.NerSettings,
    "tag": settings.TagSettings,
}
CHECK_SETTINGS = {
    task: settings.CheckClassifySettings if task == "classify" else settings.CheckSettings for task in FINETUNE_SETTINGS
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
}
SEARCH_SETTINGS: dict[str, type[Settings]] = {
    "classify": experiments.SearchClassifySettings,
    "regress": experiments.SearchRegressSettings,
    "ner": experiments.SearchNerSettings,
    "tag": experiments.SearchTagSettings,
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
    "evaluate": settings.EvaluateSettings,
    "predict": settings.PredictSettings,
    "extract": settings.ExtractSettings,
    "attention": settings.AttentionSettings,
    "export": settings.ExportSettings,
}
