"""How a task is trained, beside its loss: its data, its defaults, and the first and last touches to its model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tlkit.config.fields import Settings
from tlkit.data.examples import Example, Split
from tlkit.data.label_kind import LabelKind
from tlkit.data.text.windows import Window
from tlkit.engine.window_store import WindowStore
from tlkit.tasks.parts.part import Part

if TYPE_CHECKING:
    import torch

    from tlkit.models.pretrained import PretrainedModel
    from tlkit.tasks.base.task import Task


class Length(NamedTuple):
    """How long a run is by default."""

    least_epochs: int
    least_steps: float
    more_epochs: int = 1  # by which the usual limit on epochs is multiplied


class Training(Part):
    commands: tuple[str, ...] = ("finetune", "check", "probe", "adapt", "search")  # those that take the task
    refused_settings: tuple[str, ...] = ()  # those of `finetune` that its help leaves out
    trains_vectors = False  # whether it is judged by which texts its vectors find, which the jobs do in their own way
    follows_model_size = True  # whether open settings are chosen by the rules; if not, `Options` states defaults
    needs_every_stratum = False  # whether dev may only have strata that train has too
    has_learning_curve = False  # whether its labels are classes of whole texts, which frozen vectors can learn
    searched_batch_sizes: tuple[int, ...] = (8, 16, 32)
    default_length: int = 512  # tokens in a window
    ProbeOptions: type[Settings] | None = None  # None says that the task can't be probed.
    DataOptions: type[Settings] = Settings  # how its training data is read; these become no attributes
    NameOptions: type[Settings] = Settings  # what the labels mean, for the jobs that fine-tune; no attributes either

    @property
    def self_trains(self) -> bool:
        """Whether it learns from its labels' names, and from unlabelled text with no teacher."""
        return False

    def is_few_shot(self, settings: Mapping[str, Any], train: Split, is_decoder: bool = False) -> bool:
        """Tell whether it is trained in the way for few labels, for which a sentence embedder is the best start."""
        return False

    def few_shot_length(self, *, is_self_labelled: bool) -> Length:
        return Length(1, 30) if is_self_labelled else Length(4, 100)

    def scores_out_of_fold(self, settings: Mapping[str, Any], pretrained: PretrainedModel, labels: int) -> bool:
        """Tell whether `end_head` fits the whole output layer anew, so that pilots can score every row."""
        return False

    def for_data(self, settings: Settings, read_train: Callable[[LabelKind], Split]) -> type[Task]:
        """Return the task that this training data needs, which is usually this one."""
        return self.task_class

    def data(self, train: Split, settings: Any) -> Split:
        """Return what to train on, once dev has been taken from `train`."""
        return train

    def open_model(self, settings: Any, train: Split) -> PretrainedModel:
        """Return the checkpoint that training starts from."""
        from tlkit.models.pretrained import PretrainedModel

        return PretrainedModel.of(settings, seq2seq=True)

    def reopen(self, runtime: Any, pretrained: Any) -> Any:
        """Return the network of a model that was trained, for prediction."""
        return runtime.frozen(pretrained, self.task.head)

    def record_entries(self) -> dict[str, Any]:
        """Return more entries for tlkit.json, on which no prediction depends."""
        return {}

    def start_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], torch.Tensor]) -> None:
        """Give new outputs better weights than random ones. `head_inputs` gives what the output layer reads."""

    def end_head(self, model: Any, windows: WindowStore, head_inputs: Callable[[list[Window]], torch.Tensor]) -> None:
        """Fit the output layer once more after the last step, in a run that keeps that step."""

    def size(self, train: Split) -> int | None:
        """Return how many examples the data is worth, for a task in which one may be a whole document."""
        return None

    def as_trained(self, gold: Example) -> Example:
        """Return a gold example divided as the model reads it."""
        return gold

    def batch_size(self, examples: int, windows: int, in_a_step: int) -> int:
        """Return the number of windows in a step that is to hold `in_a_step` examples."""
        return in_a_step

    def rows_to_choose_by(self, labels: int) -> int:
        """Return the fewest held-out rows that can choose a checkpoint, for data with so many labels."""
        return 50

    def usual_batch_size(self) -> int | None:
        """Return the windows in a step where the user sets the schedule. None leaves that to `batch_size`."""
        return self.task.examples_in_a_step

    def rate_factor(self, *, has_pairs: bool) -> float:
        """Return by how much this data changes the task's `learning_rate`."""
        return 1

    def scored_before(self) -> bool:
        """Tell whether the model is also scored before it is trained."""
        return False

    def go_on_from(self, best: Mapping[str, Any]) -> None:
        """Take what must stay the same from the best dev scores of a run that was stopped."""

    def chosen_settings(self) -> dict[str, Any]:
        """Return the options that `initialize` has decided, for the run's recipe."""
        return {}

    def finish(self, model: Any) -> None:
        """Make a trained model and its tokenizer stand alone, for users without tlkit."""

    def extra_tensors(self, pretrained: PretrainedModel, model: Any) -> dict[str, torch.Tensor]:
        """Return tensors to save beside the model's own."""
        return {}

    def strata(self, example: Example) -> Iterable[Hashable]:
        """Return what a held-out set should have its share of."""
        return self.task.label_space.names(example)

    def pretraining_texts(self, train: Iterable[Example]) -> Iterator[Example]:
        """Yield the text of each training example that `adapt` pretrains on."""
        return iter(train)
