"""Fitting a linear layer to convergence, with an L2 penalty that is chosen on dev.

L-BFGS runs in coordinates in which the features are whitened, so it takes tens of passes where it would take hundreds.
The penalty is found on a sample, from strong to weak, each fit starting at the last. Rows that do not fit in memory
are read from a file in each pass.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

BYTES_IN_MEMORY = 2**28
NUMBERS_IN_A_BLOCK = 2**20
WHITENED, ROWS_TO_WHITEN_BY = 192, 4096
STRONGEST, WEAKEST, STEP = 10.0, 0.01, 4  # The first penalty is this many times the number of rows.
LEAST_PENALTIES = 4
FEW_ROWS, CLEAR_GAIN, PATIENCE = 10_000, 0.02, 2
# A fit ends when its next step would lower the objective by less than about this share.
ROUGH, EXACT, EXACT_FOR_MANY = 1e-3, 1e-6, 1e-5
MOST_ITERATIONS, HISTORY = 300, 12

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # of each row, from outputs and targets
Block = tuple[torch.Tensor, torch.Tensor]  # features, and a row of targets for each


class Rows:
    """Features with their targets, which can be read any number of times."""

    def __init__(self, blocks: Iterable[Block], folder: Path, cleanup: ExitStack) -> None:
        self._held: list[Block] = []
        self._stored: list[tuple[torch.Size, torch.Tensor]] = []
        self.count = self.width = 0
        for features, targets in blocks:
            self.count, self.width = self.count + len(features), features.shape[1]
            if 4 * self.count * self.width <= BYTES_IN_MEMORY:
                self._held.append((features, targets))
                continue
            if not self._stored:
                self._file = cleanup.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            self._file.write(features.half().cpu().numpy().data)
            self._stored.append((features.shape, targets))

    def __iter__(self) -> Iterator[Block]:
        yield from self._held
        if self._stored:
            self._file.seek(0)
            buffer = np.empty(max(shape.numel() for shape, _ in self._stored), np.float16)
        for shape, targets in self._stored:
            self._file.readinto((part := buffer[: shape.numel()]).data)
            yield torch.from_numpy(part).to(targets.device).float().view(shape), targets

    def sample(self, count: int) -> Block:
        """Return about `count` rows from all over."""
        every = max(1, round(self.count / count))
        parts = [(x[at % every :: every].clone(), y[at % every :: every]) for at, (x, y) in enumerate(self)]
        features, targets = zip(*parts, strict=True)
        return torch.cat(features), torch.cat(targets)


@dataclass
class Fit:
    weight: torch.Tensor  # (features, outputs)
    bias: torch.Tensor
    penalty: float = 0.0  # times half the squared weights, beside the sum of the rows' losses: scikit-learn's 1 / C
    passes: int = 0
    path: list[tuple[float, float]] = field(
        default_factory=list
    )  # each penalty that was tried, with its mean loss on dev


def _losses(loss: Loss, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return loss(outputs, targets.flatten()).sum()


class Solver:
    def __init__(self, sample: Block, outputs: int, loss: Loss) -> None:
        self.loss, (features, targets) = loss, sample
        every = -(-len(features) // ROWS_TO_WHITEN_BY)
        self._sample = features[::every], targets[::every]
        _, sizes, self._axes = torch.svd_lowrank(self._sample[0], min(WHITENED, *self._sample[0].shape), niter=1)
        self._variances = sizes[:, None] ** 2 / len(self._sample[0])
        self.fit = Fit(features.new_zeros(features.shape[1], outputs), features.new_zeros(outputs))

    def _curvatures(self) -> torch.Tensor:
        """Estimate the mean second derivative of the loss by each output, from one product with random signs."""
        outputs = (self._sample[0] @ self.fit.weight + self.fit.bias).requires_grad_()
        (gradient,) = torch.autograd.grad(_losses(self.loss, outputs, self._sample[1]), outputs, create_graph=True)
        signs = torch.randint_like(outputs, 2) * 2 - 1
        (products,) = torch.autograd.grad((gradient * signs).sum() + 0 * outputs.sum(), outputs)
        curvatures = (products * signs).mean(0)
        return curvatures.clamp(min=0.05 * curvatures.mean().item() + 1e-6)

    def solve(self, rows: Iterable[Block], count: int, penalty: float, tolerance: float) -> None:
        """Move `fit` to the minimum for these `count` rows."""
        fit, curvatures = self.fit, count * self._curvatures()
        along, across = (
            (curvatures * self._variances + penalty).rsqrt(),
            (curvatures * self._variances[-1] + penalty).rsqrt(),
        )

        def unwhitened(step: torch.Tensor) -> torch.Tensor:
            """The map is symmetric, so it also takes a gradient the other way."""
            weight = step[:-1] * across + self._axes @ (self._axes.T @ step[:-1] * (along - across))
            return torch.cat([weight, step[-1:] * curvatures.rsqrt()])

        start = torch.cat([fit.weight, fit.bias[None]])

        def objective(step: torch.Tensor) -> tuple[float, torch.Tensor]:
            fit.passes += 1
            point = start + unwhitened(step)
            weight, gradient = point[:-1], torch.cat([penalty * point[:-1], 0 * point[-1:]]).T.contiguous()
            values = [penalty / 2 * weight.square().sum()]
            for features, targets in rows:
                outputs = torch.addmm(point[-1], features, weight).requires_grad_()
                (errors,) = torch.autograd.grad(value := _losses(self.loss, outputs, targets), outputs)
                gradient[:, :-1] += errors.T @ features
                gradient[:, -1] += errors.sum(0)
                values.append(value.detach())
            return sum(torch.stack(values).tolist()), unwhitened(gradient.T)  # The host sums in 64 bits. MPS can't.

        point = start + unwhitened(minimise(objective, torch.zeros_like(start), tolerance))
        fit.weight, fit.bias, fit.penalty = point[:-1], point[-1], penalty

    def mean_loss(self, rows: Rows) -> float:
        total = sum(_losses(self.loss, x @ self.fit.weight + self.fit.bias, y).item() for x, y in rows)
        return total / max(1, rows.count)


def minimise(
    objective: Callable[[torch.Tensor], tuple[float, torch.Tensor]], start: torch.Tensor, tolerance: float
) -> torch.Tensor:
    """Run L-BFGS on a function that gives its value and its gradient, and whose curvature is about 1."""
    point = start.clone()
    value, gradient = objective(point)
    size = max(abs(value), 1e-9)  # The optimizer's tolerances are absolute.
    known = [(1.0, gradient * size**-0.5)]
    scaled = (point * size**-0.5).requires_grad_()
    options = {"tolerance_grad": 0.0, "tolerance_change": tolerance, "line_search_fn": "strong_wolfe"}
    optimizer = torch.optim.LBFGS([scaled], max_iter=MOST_ITERATIONS, history_size=HISTORY, **options)  # type: ignore[arg-type]

    def closure() -> float:
        if known:
            value, scaled.grad = known.pop()
            return value
        value, gradient = objective(scaled.detach() * size**0.5)
        scaled.grad = (gradient * size**-0.5).contiguous()
        return value / size

    with torch.enable_grad():
        optimizer.step(closure)
    return scaled.detach() * size**0.5


@torch.enable_grad()
def fit_linear(
    train: Rows, dev: Rows, outputs: int, loss: Loss, *, merit: Callable[[Fit], float] | None = None, exact: bool = True
) -> Fit:
    """Take the penalty with the lowest loss on dev, or on few rows a weaker one that has clearly more `merit`.

    With few examples of a rare class, the loss can be lowest where that class is never predicted.
    """
    sample = train.sample(min(BYTES_IN_MEMORY // 4 // train.width, 50_000))
    solver, count = Solver(sample, outputs, loss), len(sample[0])
    blocks = list(zip(*(x.split(max(1, NUMBERS_IN_A_BLOCK // train.width)) for x in sample), strict=True))
    fit, fits = solver.fit, list[Fit]()

    def weaken() -> bool:
        """Fit with the next penalty, if there is one."""
        if (penalty := STRONGEST * count / STEP ** len(fits)) >= WEAKEST:
            solver.solve(blocks, count, penalty, ROUGH)
            fit.path.append((penalty, solver.mean_loss(dev)))
            fits.append(replace(fit))
        return penalty >= WEAKEST

    best = 0
    while (best == len(fits) - 1 or len(fits) < LEAST_PENALTIES) and weaken():
        best = min(reversed(range(len(fits))), key=lambda at: fit.path[at][1])
    if merit and train.count <= FEW_ROWS:
        score, at = merit(fits[best]), best + 1
        while (at <= best + PATIENCE or not score) and (at < len(fits) or weaken()):
            if (found := merit(fits[at])) > score + CLEAR_GAIN * abs(score):
                score, best = found, at
            at += 1
    fit.penalty, fit.weight, fit.bias = fits[best].penalty, fits[best].weight, fits[best].bias
    if exact:
        solver.solve(train, train.count, fit.penalty, EXACT if train.count <= FEW_ROWS else EXACT_FOR_MANY)
    return fit
