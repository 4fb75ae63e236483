"""One optimizer step, of a model and an optimizer that Accelerate has prepared."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from tlkit.config.training import TrainSettings
from tlkit.console import warn
from tlkit.data.text.windows import Window
from tlkit.engine.batching import PASS_COST, passes, shares
from tlkit.engine.memory import is_out_of_memory, release_memory
from tlkit.engine.proof import prove
from tlkit.engine.runtime import Runtime
from tlkit.engine.steps.graphs import Graphed
from tlkit.engine.steps.loss import Loss
from tlkit.engine.steps.optimizer import make_optimizer
from tlkit.engine.steps.touched_rows import Tensors, TouchedRows, untied_embedding
from tlkit.engine.steps.whole_step import replayed_loss, slopes, tokens_to_hold
from tlkit.engine.task import BaseTask
from tlkit.errors import TlkitError
from tlkit.models.batch import Batch
from tlkit.models.network import Network

# Without --micro-batch-size, a larger step is accumulated in parts of this many tokens.
PASS_TOKENS = {"cpu": 2048, "cuda": 8192, "mps": 2048}
NORM_BLOCK = 2**20  # numbers; a longer sum in fp32 would lose digits
ALIGNMENT = 16  # numbers; fused kernels are slower on tensors that start off such a boundary

Pass = list[tuple[Window, np.ndarray]]  # windows, each with the weights of its targets


class Stepper:
    """Takes optimizer steps in one process. It reads no value back from the device, so the host runs ahead of a GPU.

    A step is `accumulate`, which a process does by itself, `combine`, which all do together, and `update`.
    """

    is_sharded = False

    def __init__(
        self, network: Network, task: BaseTask, settings: TrainSettings, runtime: Runtime, accelerator: Any
    ) -> None:
        self.network, self.task, self.settings, self.runtime = network, task, settings, runtime
        self.accelerator, self.processes = accelerator, runtime.processes
        self.parameters = {name: tensor for name, tensor in network.model.named_parameters() if tensor.requires_grad}
        self._max_windows = settings.micro_batch_size
        self._max_tokens = 2**62 if settings.micro_batch_size else PASS_TOKENS[runtime.device.type]
        # A graph can't record DDP's hooks, nor the reading of the generator's state that replays a layer's dropout.
        is_plain = self.processes.size == 1 and not settings.gradient_checkpointing
        may_hold = is_plain and task.objective.sees_whole_step and not settings.micro_batch_size
        self._most_held = tokens_to_hold(getattr(network.model, "config", None), runtime.device) if may_hold else 0
        self._held: dict[int, torch.Tensor] = {}  # the rows of a pass with their graph, by the id of its first window
        is_plain = is_plain and not (task.objective.sees_whole_step or task.objective.pools)
        is_ours = type(task).__module__.startswith("tlkit.")  # A user's loss may read values back, which a graph can't.
        self._graphed = runtime.device.type == "cuda" and is_plain and is_ours
        self._seeds: dict[int, tuple[int, int]] = {}  # of a pass that runs twice, by the id of its first window
        self._loss = torch.zeros((), device=runtime.device)
        self._training: list[Any] = []
        self._prepared: Any = None
        self._graphs: Graphed | None = None
        # A GPU updates a whole table in no time, and processes would have to agree on the rows.
        is_alone = runtime.device.type == "cpu" and self.processes.size == 1 and runtime.fast and is_ours
        layer = untied_embedding(network) if is_alone else None
        names = {tensor: name for name, tensor in self.parameters.items()}
        self.touched = TouchedRows(layer, names[layer.weight]) if layer else None
        self.optimizer = accelerator.prepare(self._make_optimizer())
        self.train_only(list(self.parameters.values()))

    def _make_optimizer(self) -> torch.optim.Optimizer:
        if not (touched := self.touched):
            return make_optimizer(self.network, self.settings)
        optimizer = make_optimizer(self.network, self.settings, {touched.table: touched.rows})
        optimizer.state[touched.rows] = touched.state
        return optimizer

    def train_only(self, chosen: list[nn.Parameter]) -> None:
        """Train only the `chosen` parameters. The others get no gradient, so AdamW leaves them as they are."""
        if len(chosen) == len(self._training):
            return
        for parameter in self.parameters.values():
            self.held(parameter).requires_grad_(False).grad = None
        self._training = [self.held(parameter).requires_grad_(True) for parameter in chosen]
        self.network.for_training()
        self._is_proved = False
        self._prepare()

    def held(self, parameter: nn.Parameter) -> nn.Parameter:
        """Return what this process holds and trains of one of `parameters`."""
        return self.touched.rows if self.touched and parameter is self.touched.table else parameter

    def weights(self) -> Tensors:
        """Return the weights as a checkpoint stores them."""
        return {**self.parameters, **(self.touched.stored() if self.touched else {})}

    @torch.no_grad()
    def restore_weights(self, tensors: Tensors) -> None:
        tensors = dict(tensors)
        if self.touched and tensors:
            self.touched.restore(tensors)
        for name, tensor in tensors.items():
            self.parameters[name].copy_(tensor)

    def whole(self, *, changes: bool = False) -> AbstractContextManager[None]:
        """Return a block in which `parameters` and the network can be read, or changed. Every process must enter it."""
        return nullcontext()

    def finish(self) -> None:
        """Drop the gradients, and give this process all of each weight."""
        self.network.zero_grad()

    def settle(self) -> None:
        """Leave the network as an ordinary one."""
        if self.touched:
            self.touched.settle()

    def _prepare(self) -> None:
        """The gradients lie in one tensor, so they are cleared at once and keep their places, as a CUDA graph needs."""
        self._writers = [layer for layer in self.network.gradient_writers() if layer.weight.requires_grad]
        written = {layer.weight for layer in self._writers}
        rows = self.touched.rows if self.touched else None
        in_order = sorted((x for x in self._training if x is not rows), key=written.__contains__)
        if self.touched and self.touched.rows.requires_grad:
            self.touched.attach_gradient()
        sizes = [-(-parameter.numel() // ALIGNMENT) * ALIGNMENT for parameter in in_order]
        self._gradients = torch.zeros(sum(sizes), device=self.runtime.device)
        self._cleared = self._gradients[: sum(sizes[: len(in_order) - len(written)])]
        for parameter, part in zip(in_order, self._gradients.split(sizes), strict=True):
            parameter.grad = part[: parameter.numel()].view_as(parameter)
        self._prepared = self._prepared or self.accelerator.prepare(Loss(self.network, self.task, []))
        self._graphed = self._graphed and not (self._graphs and self._graphs.has_failed)
        self._graphs = Graphed(self._backward, self._gradients) if self._graphed else None

    def _rows_gradient(self) -> list[torch.Tensor]:
        gradient = self.touched.rows.grad if self.touched else None
        return [] if gradient is None else [gradient.flatten()]

    def _clear(self) -> None:
        for gradients in (self._cleared, *self._rows_gradient()):
            gradients.zero_()
        for layer in self._writers:
            layer.is_stale = True

    def _run(self, batch: Batch) -> torch.Tensor:
        if self._graphs and self.network.is_recordable:
            return self._graphs(batch)
        return self._backward(batch.to(self.runtime.device))

    def _backward(self, batch: Batch | None) -> torch.Tensor:
        loss = self._prepared(batch)
        self.accelerator.backward(loss)
        return loss.detach()

    def _groups(self, windows: Sequence[Window], rank: int) -> list[list[int]]:
        """Return the numbers of the windows in each of one process's passes."""
        own = shares([len(window.ids) for window in windows], self.processes.size)[rank]
        cost = PASS_COST[self.runtime.device.type] * self.network.pass_cost if self.network.pads else None
        lengths = [len(windows[index].ids) for index in own]
        groups = passes(lengths, max_tokens=self._max_tokens, max_windows=self._max_windows, pass_cost=cost)
        return [[own[at] for at in group] for group in groups]

    def _passes(self, windows: Sequence[Window], weights: list[np.ndarray], rank: int) -> list[Pass]:
        """Return one process's passes. DDP and FSDP take the mean over processes, which the weights make up for."""
        size = self.processes.size
        return [[(windows[at], weights[at] * size) for at in group] for group in self._groups(windows, rank)]

    def _weights(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """Return what `Loss` needs to know of each window's rows."""
        if not self.task.objective.sees_whole_step:
            return self.task.objective.weights(windows)
        key, own = int(torch.randint(2**31, ())), None
        self._seeds = {id(window): (key, at) for at, window in enumerate(windows)}
        if sum(len(window.ids) for window in windows) <= self._most_held:
            try:
                own = self._rows(windows, holds=True)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._most_held, self._held = 0, {}
        gathered = self.processes.gather(own or self._rows(windows, holds=False))
        outputs = {at: rows for each in gathered for at, rows in each.items()}
        return slopes(self.task, windows, [outputs[at] for at in range(len(windows))], self.runtime.device)

    def _rows(self, windows: Sequence[Window], *, holds: bool) -> dict[int, np.ndarray]:
        """Run this process's passes, and return the rows of each of their windows by its number."""
        own = dict[int, np.ndarray]()
        with self.whole(), torch.set_grad_enabled(holds):
            for group in self._groups(windows, self.processes.rank):
                batch = self._collated([windows[at] for at in group]).to(self.runtime.device)
                with self.runtime.autocast():
                    outputs = self.network(batch)
                rows = self.task.objective.rows(self.task, outputs, batch)
                self._held |= {id(windows[group[0]]): rows} if holds else {}
                ends = np.cumsum([windows[at].outputs for at in group])
                own |= zip(group, np.split(rows.detach().float().cpu().numpy(), ends[:-1]), strict=True)
        return own

    def _collated(self, windows: list[Window]) -> Batch:
        if seed := self._seeds.get(id(windows[0])):
            self.runtime.seed(*seed)
        return self.network.collate(windows)

    def _take(self, one: Pass) -> None:
        weights = torch.from_numpy(np.concatenate([weights for _, weights in one], dtype="f4"))
        if (rows := self._held.pop(id(one[0][0]), None)) is not None:
            self.accelerator.backward(loss := replayed_loss(rows, weights.to(rows.device)))
            self._loss += loss.detach()
            return
        batch = self._collated([window for window, _ in one])
        batch.tensors["weights"] = weights
        self._loss += self._run(batch)

    def _prove(self, windows: Sequence[Window]) -> None:
        if not self._is_proved:
            prove(self.network, windows, self.runtime, trains=True)
            self._is_proved = True

    def accumulate(self, windows: Sequence[Window]) -> None:
        """Work out this process's part of the mean loss over all these windows' targets, and its gradient."""
        self._prove(windows)
        weights = self._weights(windows)
        while failed := self._try(self._passes(windows, weights, self.processes.rank)):
            if len(failed) == 1:
                raise TlkitError(
                    f"Out of memory on one window of {len(failed[0][0].ids)} tokens. "
                    "Try --gradient-checkpointing, --lora-rank 8, a lower --max-length or a smaller model."
                )
            self._max_windows, self._max_tokens = len(failed) // 2, sum(len(window.ids) for window, _ in failed) // 2
            warn(f"Out of memory. Going on with at most {self._max_windows} windows in a forward pass.", own=True)
            self._graphed, self._graphs = False, None  # graphs hold on to memory of their own
            self._most_held, self._held = 0, {}
            release_memory()

    def _try(self, own: list[Pass]) -> Pass:
        """Return the pass that ran out of memory, if one did."""
        self._clear()
        self._loss.zero_()
        for one in own:
            try:
                self._take(one)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                return one
        return []

    def combine(self) -> torch.Tensor:
        """Complete the gradient with those of the other processes, and give the step's loss."""
        for layer in self._writers:
            if layer.is_stale:  # No pass has used it.
                layer.weight.grad.zero_()
                layer.is_stale = False
        return self._loss.clone()

    def update(self, share_of_peak: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * share_of_peak
        plain = self.runtime.device.type == "cpu" and self.processes.size == 1 and self.accelerator.scaler is None
        if self.settings.max_grad_norm and plain:
            # The fused optimizer divides by this as it goes, which saves a pass over all gradients.
            parts = (part for x in (self._gradients, *self._rows_gradient()) for part in x.split(NORM_BLOCK))
            norm = torch.stack([part @ part for part in parts]).sum().sqrt()
            self.optimizer.optimizer.grad_scale = ((norm + 1e-6) / self.settings.max_grad_norm).clamp(min=1)
        elif self.settings.max_grad_norm:
            self.accelerator.clip_grad_norm_(self._training, self.settings.max_grad_norm)
        self.optimizer.step()
        if self.touched:
            self.touched.note_step(self.optimizer)

    def moments(self) -> dict[str, torch.Tensor]:
        """Return AdamW's state, as "KIND/NAME"."""
        states = {name: self.optimizer.state.get(self.held(x), {}) for name, x in self.parameters.items()}
        return {f"{kind}/{name}": tensor for name, state in states.items() for kind, tensor in state.items()}

    def restore_moment(self, key: str, tensor: torch.Tensor) -> None:
        kind, _, name = key.partition("/")
        state = self.optimizer.state[self.held(self.parameters[name])]
        state[kind] = state[kind].copy_(tensor) if kind in state else tensor.to(self.runtime.device, copy=True)
