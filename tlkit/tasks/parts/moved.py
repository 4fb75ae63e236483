"""The members of a task that belong to its parts. A subclass that defined one on itself would be ignored."""

from tlkit.errors import TlkitError

# For each part, its members as a task might spell them, with their names in the part where those differ.
MEMBERS = {
    "label_space": "label_names=names rename label_places=places model_labels=of_model model_outputs=outputs_of_model "
    "renamable renamed_outputs align_labels=align check_alignment",
    "training": "DataOptions ProbeOptions default_length for_data training_data=data open_model training_size=size "
    "batch_size chosen_settings start_head finish extra_tensors pretraining_texts strata record_entries "
    "as_trained",
    "scoring": "ScoreOptions=Options truncates criterion score as_input beside_gold metric_inputs perfect "
    "example_key variants",
    "predicting": "foreign_length export_entries abstains from_pretrained=open describe for_prediction=through "
    "check_pairs check_inputs sureness caveats table_rows tagged_words",
    "report": "pipeline card_facts error_measure error_size show_error report_sections=sections collapse "
    "example_input usage",
    "baselines": "baseline_name=name baseline=majority classic_baseline=classic",
    "calibration": "logit_scale tune",
    "objective": "target_weights=weights",
}


def refuse_misplaced(task_class: type) -> None:
    own_classes = (cls for cls in task_class.__mro__ if cls is task_class or not cls.__module__.startswith("tlkit."))
    defined = {name for cls in own_classes for name in vars(cls)}
    for part, members in MEMBERS.items():
        if isinstance(held := getattr(task_class, part), type):
            raise TlkitError(f"{task_class.__qualname__}.{part} should be an object: write {held.__name__}().")
        for name, _, own in (member.partition("=") for member in members.split()):
            if name in defined:
                raise TlkitError(
                    f"{task_class.__qualname__}.{name} would never be used. It is `{own or name}` of the task's part "
                    f"`{part}`: see docs/reference/own-task.md."
                )
