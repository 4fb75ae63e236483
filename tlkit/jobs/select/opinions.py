"""What is known of each candidate row before it is labelled: its vector, a suggested label, and how sure that is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tlkit.config.selection import SelectSettings
from tlkit.config.settings import AUTO
from tlkit.console import say
from tlkit.data.class_names import in_words, wordless
from tlkit.data.examples import Example
from tlkit.data.text.language import text_sample
from tlkit.engine.model_choice import Need, chosen_model, warn_of_language
from tlkit.errors import TlkitError
from tlkit.features.few_labels.self_labelling import Evidence, guess_classes
from tlkit.features.sentence_vectors import SHARED_SETTINGS, SentenceVectors
from tlkit.labels import sorted_labels
from tlkit.models.heads.logistic import fit_logistic
from tlkit.models.pretrained import PretrainedModel
from tlkit.models.stored import is_export, is_own
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import inference_settings
from tlkit.tasks.zero_shot import entailment_outputs


@dataclass(frozen=True)
class Opinions:
    vectors: np.ndarray
    labelled: np.ndarray  # the vectors of the rows that are labelled already
    suggested: list[Any]  # for each row a class, a list of entities, or None
    sureness: np.ndarray | None = None  # None where no model has seen a label yet


def open_classifier(settings: SelectSettings, classes: dict[str, str]) -> Predictor | None:
    """Return --model if it classifies or tags, and None if it only gives vectors."""
    if settings.model == AUTO:
        return None
    flags = settings.model_dump(include={*SHARED_SETTINGS, "model", "revision", "max_length"})
    if not (is_export(settings.model) or is_own(settings.model)):
        model = PretrainedModel.of(settings, seq2seq=True)
        if model.head in ("none", "masked_lm") and not model.record.probe:
            return None
        if classes and entailment_outputs(model.labels):
            flags |= {"labels": classes, "multi_label": settings.multi_label}
    predictor = Predictor(inference_settings("load", flags))
    kind = predictor.task.label_kind
    if not kind.named or (kind.within_text and not kind.entities):
        raise TlkitError(
            f"`select` is for classes and entities, and the task of {settings.model} is {predictor.task.name}. "
            "`tlkit predict --least-sure` picks rows for other tasks."
        )
    predictor.task._configure({"top_k": 2})
    return predictor


def opinions(
    settings: SelectSettings,
    classifier: Predictor | None,
    classes: dict[str, str],
    labelled: list[Example],
    pool: list[Example],
) -> Opinions:
    is_one_label = not any(isinstance(example.label, list) for example in labelled)
    names = sorted_labels({example.label for example in labelled}) if is_one_label else []
    words = in_words(classes or dict.fromkeys(names, ""))
    embed = sentence_vectors(settings, classifier, Need("embedder", len(words)), text_sample(pool))
    vectors, known = (embed(f"{x.text} {x.pair or ''}".strip() for x in rows) for rows in (pool, labelled))
    if classifier:
        classifier.check_pairs(pool[0].pair is not None)
        predictions = [result.prediction for result in classifier.results(pool, len(pool))]
        suggested = [x["label"] if "label" in x else settings.label_separator.join(x["labels"]) for x in predictions]
        return Opinions(vectors, known, suggested, np.array([_margin(classifier, x) for x in predictions]))
    if not is_one_label:
        return Opinions(vectors, known, [None] * len(pool))
    numbers, unknown = {name: at for at, name in enumerate(words)}, set(wordless(words))
    targets = np.array([numbers[example.label] for example in labelled], int)
    has_words = np.array([name not in unknown for name in words], bool)
    if len({*targets.tolist(), *np.flatnonzero(has_words).tolist()}) < 2:
        return Opinions(vectors, known, [None] * len(pool))
    guesses = guess_classes(Evidence(known, targets, embed.of_classes(words.values()), has_words), vectors)[0].argmax(1)
    suggested = [list(words)[at] for at in guesses]
    if len(set(targets.tolist())) < 2:
        return Opinions(vectors, known, suggested)
    rows, biases = fit_logistic(known, targets, np.ones(len(known)), len(words))
    second, first = np.sort(vectors @ rows.T + biases)[:, -2:].T
    return Opinions(vectors, known, suggested, first - second)


def sentence_vectors(
    settings: SelectSettings, classifier: Predictor | None, need: Need, texts: list[str]
) -> SentenceVectors:
    """A classifier's own encoder gives the vectors, unless it is an export or is only asked zero-shot."""
    model = classifier and classifier.pretrained
    if settings.model == AUTO or (
        classifier and (classifier.settings.labels or not isinstance(model, PretrainedModel))
    ):
        own = {"precision": "auto"} if classifier else {}
        return SentenceVectors(
            PretrainedModel(chosen_model(need, texts, settings.device)), settings.model_copy(update=own)
        )
    model = PretrainedModel.of(settings)
    say(f"model: {model.name}")
    warn_of_language(model, texts)
    return SentenceVectors(model, settings)


def _margin(classifier: Predictor, prediction: dict[str, Any]) -> float:
    if "label" not in prediction:
        return classifier.task.predicting.sureness(prediction) or 0.0
    first, second = (guess["score"] for guess in prediction["top"])
    return first - second
