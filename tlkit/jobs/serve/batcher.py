"""Running the requests that wait at the same time through the model together.

Requests wait in a lane for their size. The lanes take turns at the model, a forward pass at a time, so that a short
request never waits for the whole of a long one.
"""

import asyncio
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tlkit.console import quietly
from tlkit.data.examples import CHUNK_CHARACTERS, Example
from tlkit.data.text.windows import Window
from tlkit.engine.inference import Runner
from tlkit.engine.task import BaseTask
from tlkit.prediction.explanation import WORDS_IN_A_PASSAGE
from tlkit.prediction.predictor import Predictor

LANES = (4000, CHUNK_CHARACTERS)  # the most characters of a request in each lane but the last


class Request(NamedTuple):
    examples: list[Example]
    predictor: Predictor  # Requests with the same options have the same one, and only those share a batch.
    answer: asyncio.Future[list[Any]]


def size_of(examples: list[Example], predictor: Predictor) -> int:
    """Return about how many characters the model has to read."""
    size = sum(len(x.text) + len(x.pair or "") + sum(map(len, x.choices or ())) + 8 for x in examples)
    return size * (WORDS_IN_A_PASSAGE if predictor.settings.explain else 1)


class Batcher:
    def __init__(self) -> None:
        model = ThreadPoolExecutor(1, "tlkit-model")
        self._lanes = [_Lane(model) for _ in range(len(LANES) + 1)]

    def predict(self, examples: list[Example], predictor: Predictor) -> asyncio.Future[list[Any]]:
        """Return the future of the predictions. Once it is cancelled, the work for it is dropped."""
        return self._lanes[bisect_left(LANES, size_of(examples, predictor))].add(examples, predictor)


class _Turns:
    """A runner that queues each pass for the model's thread, for as long as someone waits for the answer."""

    def __init__(self, runtime: Runner, model: ThreadPoolExecutor, requests: list[Request]) -> None:
        self._runtime, self._model, self._requests = runtime, model, requests
        self.processes, self.batch_tokens = runtime.processes, runtime.batch_tokens
        self.device_type, self.precision = runtime.device_type, runtime.precision

    def start(self, network: Any, task: BaseTask, batches: list[list[Window]]) -> Callable[[], list[np.ndarray]]:
        def run(windows: list[Window]) -> np.ndarray:
            if all(request.answer.done() for request in self._requests):
                raise CancelledError
            return self._runtime.start(network, task, [windows])()[0]

        return lambda: [self._model.submit(run, windows).result() for windows in batches]


class _Lane:
    """The model never waits for a batch to fill: each takes the requests that came while the one before it ran."""

    def __init__(self, model: ThreadPoolExecutor) -> None:
        self._model, self._thread = model, ThreadPoolExecutor(1, "tlkit-lane")
        self._waiting: deque[Request] = deque()
        self._worker: asyncio.Task[None] | None = None

    def add(self, examples: list[Example], predictor: Predictor) -> asyncio.Future[list[Any]]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(Request(examples, predictor, answer))
        answer.add_done_callback(lambda _: examples.clear() if answer.cancelled() else None)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return answer

    async def _work(self) -> None:
        while self._waiting:
            batch, characters, predictor = list[Request](), 0, self._waiting[0].predictor
            while self._waiting and characters < CHUNK_CHARACTERS and self._waiting[0].predictor is predictor:
                examples, _, answer = self._waiting.popleft()
                batch += [] if answer.done() else [Request(list(examples), predictor, answer)]
                characters += size_of(examples, predictor)
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, batch, predictor)
            for (*_, answer), outcome in zip(batch, outcomes, strict=True):
                if not answer.done():
                    answer.set_exception(outcome) if isinstance(outcome, Exception) else answer.set_result(outcome)

    def _outcomes(self, requests: list[Request], predictor: Predictor) -> list[Any]:
        """Return each request's predictions, or its error. One that fails does not take the others with it."""
        documents: dict[tuple[int, int], int] = {}  # Two requests never share one.
        examples = [
            x if x.document is None else replace(x, document=documents.setdefault((at, x.document), len(documents)))
            for at, request in enumerate(requests)
            for x in request.examples
        ]
        try:
            turns = _Turns(predictor.runtime, self._model, requests)
            with quietly():
                predictions = iter([x.prediction for x in predictor.results(examples, len(examples), turns)])
        except CancelledError as error:
            return [error] * len(requests)
        except Exception as error:
            return [error] if len(requests) == 1 else [self._outcomes([x], predictor)[0] for x in requests]
        return [list(islice(predictions, len(request.examples))) for request in requests]
