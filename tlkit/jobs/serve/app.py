"""The server's routes and its limits."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tlkit.config.fields import Location
from tlkit.errors import TlkitError
from tlkit.jobs.serve.batcher import Batcher
from tlkit.jobs.serve.page import page
from tlkit.jobs.serve.requests import asked
from tlkit.jobs.serve.vectors import AskedVectors, searched
from tlkit.prediction.predictor import Predictor
from tlkit.reports.card import public_name

MOST_REQUESTS = 256  # that are being read or wait for the model
SECONDS_TO_SEND = 30
KEPT_OPTIONS = 64  # sets of options, for each of which a predictor is kept


def application(predictor: Predictor, hosts: list[str] | None, search: Callable[..., Any] | None = None) -> Starlette:
    """Return the server. With `hosts`, it answers to those names alone, so that no web page can pose as one."""
    searching = ThreadPoolExecutor(1, "tlkit-search")
    batcher, settings, places = Batcher(), predictor.settings, asyncio.Semaphore(MOST_REQUESTS)
    with_options, name = (
        lru_cache(KEPT_OPTIONS)(predictor.with_options),
        public_name(settings.model, Location(hub=True)),
    )

    async def home(request: Request) -> Response:
        return page(predictor, name, searches=search is not None)

    async def health(request: Request) -> Response:
        limits = {"max_inputs": settings.max_inputs, "max_bytes": settings.max_bytes}
        model = {"model": name, "revision": predictor.pretrained.revision}
        return _json({"status": "ok", **model, "task": predictor.task.name, "labels": predictor.labels, **limits})

    def posted(path: str, answer: Callable[[Request, bytes], Awaitable[Any]]) -> Route:
        async def respond(request: Request) -> Response:
            if places.locked():
                raise HTTPException(503, f"{MOST_REQUESTS} requests are waiting. Try again soon.", {"Retry-After": "1"})
            try:
                async with places:
                    return _json(await answer(request, await _body(request, settings.max_bytes)))
            except asyncio.CancelledError:
                return _error(request, "The server is stopping.", 503)

        return Route(path, respond, methods=["POST"])

    async def predict(request: Request, body: bytes) -> Any:
        examples, own, ids = await run_in_threadpool(asked, body, with_options)
        predictions = await _while_connected(request, batcher.predict(examples, own))
        return [given | prediction for given, prediction in zip(ids, predictions, strict=True)]

    async def embeddings(request: Request, body: bytes) -> Any:
        if not predictor.task.training.trains_vectors:
            raise HTTPException(404, f"{name} is served for {predictor.task.name}. For vectors, give --task embed.")
        wanted = await run_in_threadpool(AskedVectors.of, body, with_options)
        predictions = await _while_connected(request, batcher.predict(wanted.examples, wanted.predictor))
        return await run_in_threadpool(wanted.answer, predictions, name)

    async def models(request: Request) -> Response:
        return _json({"object": "list", "data": [{"id": name, "object": "model", "created": 0, "owned_by": "tlkit"}]})

    async def found(request: Request, body: bytes) -> Any:
        if search is None:
            raise HTTPException(404, "This server has nothing to search. Start it with --store.")
        answer = asyncio.get_running_loop().run_in_executor(searching, searched, body, search, settings.max_inputs)
        return await _while_connected(request, answer)

    routes = [Route("/", home), Route("/health", health), Route("/v1/models", models), posted("/predict", predict)]
    return Starlette(
        routes=[*routes, posted("/v1/embeddings", embeddings), posted("/search", found)],
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=hosts)] if hosts else [],
        exception_handlers={HTTPException: _refusal, TlkitError: _refusal, Exception: _failure},
    )


async def _while_connected(request: Request, answer: asyncio.Future[list[Any]]) -> list[Any]:
    """Wait for the answer, and give it up if the client leaves. After the body, that is the only message to come."""
    left: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, left], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise HTTPException(408, "The client left before the answer.")
        return answer.result()
    finally:
        answer.cancel()
        left.cancel()


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value), status, headers, "application/json")


def _error(request: Request, message: str, status: int, headers: Any = None) -> Response:
    """Below /v1, an error has the form and the status that OpenAI's clients expect."""
    if not request.url.path.startswith("/v1/"):
        return _json({"error": message}, status, headers)
    error = {"message": message, "type": "server_error" if status >= 500 else "invalid_request_error"}
    return _json({"error": error | {"param": None, "code": None}}, 400 if status == 422 else status, headers)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _error(request, error.detail, error.status_code, error.headers)
    return _error(request, str(error), 422)


def _failure(request: Request, error: Exception) -> Response:
    return _error(request, "The server failed on this request. Its log has the cause.", 500)


async def _body(request: Request, most: int) -> bytes:
    body, too_large = bytearray(), f"The body is over the limit of {most:,} bytes (--max-bytes). Send less at a time."
    if int(request.headers.get("content-length", 0)) > most:
        raise HTTPException(413, too_large)
    try:
        async with asyncio.timeout(SECONDS_TO_SEND):
            async for part in request.stream():
                body += part
                if len(body) > most:
                    raise HTTPException(413, too_large)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive whole within {SECONDS_TO_SEND} seconds.") from None
    return bytes(body)
