"""Running the requests that wait at the same time through the model together."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any

from tlkit.console import quietly
from tlkit.data.examples import CHUNK_CHARACTERS, Example
from tlkit.prediction.predictor import Predictor


class Batcher:
    """The model never waits for a batch to fill: each takes the requests that came while the one before it ran."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._thread = predictor, ThreadPoolExecutor(1, "tlkit-model")
        self._waiting: deque[tuple[list[Example], asyncio.Future[list[Any]]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def predict(self, examples: list[Example]) -> list[Any]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((examples, answer))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await answer

    async def _work(self) -> None:
        while self._waiting:
            batch, characters = [], 0
            while self._waiting and characters < CHUNK_CHARACTERS:
                batch.append(self._waiting.popleft())
                characters += sum(len(x.text) + len(x.pair or "") + 8 for x in batch[-1][0])
            requests, answers = zip(*batch, strict=True)
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._outcomes, list(requests))
            for answer, outcome in zip(answers, outcomes, strict=True):
                if not answer.done():
                    answer.set_exception(outcome) if isinstance(outcome, Exception) else answer.set_result(outcome)

    def _outcomes(self, requests: list[list[Example]]) -> list[Any]:
        """Return each request's predictions, or its error. One that fails does not take the others with it."""
        documents: dict[tuple[int, int], int] = {}  # Two requests never share one.
        examples = [
            x if x.document is None else replace(x, document=documents.setdefault((at, x.document), len(documents)))
            for at, request in enumerate(requests)
            for x in request
        ]
        try:
            with quietly():
                predictions = iter([x.prediction for x in self._predictor.results(examples, len(examples))])
        except Exception as error:
            return [error] if len(requests) == 1 else [self._outcomes([request])[0] for request in requests]
        return [list(islice(predictions, len(request))) for request in requests]
