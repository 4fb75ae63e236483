"""The losses of embedders. A step that sets texts against each other has the same gradient however it is divided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import normalize

from tlkit.data.text.windows import Window
from tlkit.engine.objectives import Objective, WholeStep
from tlkit.engine.window_store import WindowStore

SCALE = 20.0  # of the cosines
MOST_GIVEN = 7  # of a query's own wrong answers, in one step
DOCUMENT = -1  # stands in a window's targets where a query has its number


@dataclass
class _OfPairs(WholeStep):
    """With several `sizes`, the loss is the mean of those of the vectors' beginnings (Kusupati et al. 2022)."""

    sizes: list[int]
    pools = True

    def losses(self, task: Any, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        vectors, numbers = task.vectors(outputs), targets.view(len(outputs), -1).cpu().numpy()
        first, second = (np.flatnonzero((numbers[:, 0] == DOCUMENT) == side) for side in (False, True))
        loss = self.loss_of(numbers[first], numbers[second], outputs.device)
        cut = (normalize(vectors[:, :size]) for size in self.sizes)
        mean = torch.stack([loss(rows[first.tolist()], rows[second.tolist()]) for rows in cut]).mean()
        return mean.expand(len(outputs))

    def loss_of(self, first: np.ndarray, second: np.ndarray, device: torch.device) -> Any:
        """Return the loss as a function of the two sides' vectors, given the targets of those sides."""
        raise NotImplementedError


@dataclass
class InBatch(_OfPairs):
    """Each query has to pick its answer from all documents of the step (Henderson et al. 2017).

    A stored window is a query. Its targets are its number, and that of its answer or, for a class, `DOCUMENT`.
    """

    passages: WindowStore
    starts: np.ndarray  # document i has the passages starts[i] to starts[i + 1]
    groups: np.ndarray  # each document's: its class, or else what its copies share
    alike: sparse.csr_array  # (queries, groups) that are no wrong answers
    given: Sequence[np.ndarray]  # each query's wrong answers
    mined: Sequence[np.ndarray]  # and near documents, of which a step draws `mined_in_a_step`
    mined_in_a_step: int
    classmates: Sequence[np.ndarray] = ()  # for each query, the documents of its class, among which it is itself

    def arranged(self, windows: list[Window], key: tuple[int, ...]) -> list[Window]:
        random, queries, documents = np.random.default_rng(key), [], dict[int, tuple[int, Window]]()

        def place(document: int, query: Window) -> int:
            """Add a document's passage that has the most of the query's tokens, unless the step has it already."""
            numbers = range(self.starts[document], self.starts[document + 1])
            shared = [np.isin(query.ids, self.passages[at].ids).sum() for at in numbers] if numbers[1:] else [0]
            if (best := numbers[np.argmax(shared)]) not in documents:
                targets = np.array([DOCUMENT, self.groups[document]])
                documents[best] = len(documents), replace(self.passages[best], targets=targets)
            return documents[best][0]

        for window in windows:
            assert window.targets is not None
            query, answer = window.targets
            if answer == DOCUMENT:
                mates = self.classmates[query]
                answer = drawn if (drawn := mates[random.integers(len(mates) - 1)]) != query else mates[-1]
            queries.append(replace(window, targets=np.array([query, place(answer, window)])))
            for wrong, most in ((self.given[query], MOST_GIVEN), (self.mined[query], self.mined_in_a_step)):
                for document in random.permutation(wrong)[:most]:
                    place(document, window)
        return queries + [window for _, window in documents.values()]

    def loss_of(self, first: np.ndarray, second: np.ndarray, device: torch.device) -> Any:
        left_out = self.alike[first[:, 0]][:, second[:, 1]].toarray() > 0
        left_out[np.arange(len(first)), first[:, 1]] = False
        mask, answers = torch.from_numpy(left_out).to(device), torch.from_numpy(first[:, 1].copy()).to(device)

        def loss(queries: torch.Tensor, documents: torch.Tensor) -> torch.Tensor:
            logits = (SCALE * queries @ documents.T).masked_fill(mask, -torch.inf)
            return torch.nn.functional.cross_entropy(logits, answers)

        return loss


@dataclass
class Ordered(_OfPairs):
    """A pair with a higher score is to have the higher cosine, as in CoSENT (Su 2022).

    A stored window is a pair's first text, whose target is the pair's number.
    """

    seconds: WindowStore
    scores: np.ndarray

    def arranged(self, windows: list[Window], key: tuple[int, ...]) -> list[Window]:
        numbers = (int(np.asarray(window.targets)[0]) for window in windows)
        return windows + [replace(self.seconds[at], targets=np.array([DOCUMENT])) for at in numbers]

    def loss_of(self, first: np.ndarray, second: np.ndarray, device: torch.device) -> Any:
        scores = self.scores[first[:, 0]]
        is_lower = torch.from_numpy(scores[:, None] < scores).to(device)

        def loss(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
            logits = SCALE * (one * other).sum(1)
            return torch.cat([logits.new_zeros(1), (logits[:, None] - logits)[is_lower]]).logsumexp(0)

        return loss


class Imitating(Objective):
    """A window's targets are the vector that it is to have."""

    pools = True

    def losses(self, task: Any, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return 1 - (normalize(task.vectors(outputs)) * targets.view(len(outputs), -1)).sum(1)
