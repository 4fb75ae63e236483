"""`tlkit serve`."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any

from tlkit.config.settings import AUTO
from tlkit.console import quietly, say, warn
from tlkit.errors import TlkitError
from tlkit.features.nearest import stored_models
from tlkit.features.store import open_features
from tlkit.jobs.signatures import with_settings
from tlkit.prediction.predictor import Predictor
from tlkit.runs.commands import inference_settings
from tlkit.tasks.embed import Embedding

SECONDS_TO_STOP = 5  # A container is killed after ten.


@with_settings("serve")
def serve(**flags: Any) -> None:
    """Answer requests for predictions, vectors and search over HTTP, until SIGTERM or Ctrl-C."""
    settings: Any = inference_settings("serve", flags)
    if not all(map(find_spec, ("starlette", "uvicorn"))):
        raise TlkitError("`serve` needs two more packages: pip install starlette uvicorn")
    import uvicorn

    from tlkit.jobs.serve.app import application

    with quietly(settings.quiet), _listening(settings.host, settings.port) as listener:
        settings, search = _with_store(settings) if settings.store else (settings, None)
        predictor = Predictor(settings)
        predictor.check_predicts()
        predictor.network  # noqa: B018  (a broken model should fail here, not at the first request)
        address, port = listener.getsockname()[:2]
        host = f"[{address}]" if ":" in address else address
        if not (is_local := ipaddress.ip_address(address).is_loopback):
            warn(f"Anyone who can reach {host}:{port} can use this model, as the server asks for no password.")
        app = application(predictor, ["localhost", host, settings.host] if is_local else None, search)
        say(f"model: {predictor.pretrained.name}: {predictor.task.name}, on {predictor.runtime}")
        print(f"http://{host}:{port}", flush=True)
        # uvicorn raises the signal again once its requests are answered, and for a server that is the normal end.
        with suppress(KeyboardInterrupt, SystemExit):
            options = {"log_level": "warning", "server_header": False, "timeout_graceful_shutdown": SECONDS_TO_STOP}
            uvicorn.Server(uvicorn.Config(app, **options)).run([listener])  # type: ignore[arg-type]


def _with_store(settings: Any) -> tuple[Any, Callable[..., Any]]:
    """Return the settings with the store's model, and its search, which has been tried so that its index is made."""
    store = open_features(settings.store)
    flags = settings.model_dump(include={"model", "device", "trust_remote_code", "query_prompt"}, exclude_defaults=True)
    search: Callable[..., Any] = partial(store.search, **flags)
    search("a query", 1, method="hybrid")
    changes = {"task": Embedding.name, "dimensions": settings.dimensions or store.meta.get("dimensions")}
    if settings.model == AUTO:
        changes |= {"model": stored_models(store.path, store.meta)[0], "revision": store.meta["revision"]}
    return settings.model_copy(update=changes), search


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise TlkitError(f"Can't listen on {host}:{port}: {error}. Choose another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Without it, each answer waits 40 ms.
    return listener
