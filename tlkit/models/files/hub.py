"""Finding a model's files in a folder or on the Hub, and saying plainly why that failed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import httpx
from safetensors import SafetensorError
from transformers.utils import cached_file, logging

from tlkit.errors import TlkitError, first_line

NAMING = "Give a folder, or a full Hub name such as google-bert/bert-base-cased."


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide its load reports: tlkit checks the same things, and says what matters in one line."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def find_file(model: str, name: str, revision: str | None = None) -> Path | None:
    """A file that can't be asked for counts as absent, so that an earlier download opens."""
    path = cached_file(
        model,
        name,
        revision=revision,
        _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )
    return Path(path) if path else None


def check_reachable(model: str, names: list[str], revision: str | None = None) -> None:
    """Fail at once where none of `names` is downloaded, and not after retries for every file that a model may have."""
    if not any(isinstance(try_to_load_from_cache(model, name, revision=revision), str) for name in names):
        with suppress(errors.RemoteEntryNotFoundError):
            hf_hub_download(model, names[0], revision=revision)


def stored_revision(model: str, fingerprint: str) -> str | None:
    """Return the commit that a stored fingerprint begins with, if `model` is on the Hub and has that commit."""
    commit = re.match(r"[0-9a-f]{40}", fingerprint)
    if not commit or Path(model).is_dir():
        return None
    try:
        with opening(model):
            check_reachable(model, ["config.json", "adapter_config.json"], commit[0])
    except TlkitError:  # It is another model, which resuming will say.
        return None
    return commit[0]


@contextmanager
def opening(model: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except TlkitError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError, httpx.HTTPError) as error:
        raise TlkitError(f"Can't open the model {model}: {_reason(error)}") from error


def _reason(error: BaseException) -> str:
    if "trust_remote_code" in str(error):
        return "it comes with code of its own. Read that code, and pass --trust-remote-code to run it."
    causes = [error]
    while earlier := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(earlier)
    for cause in causes:
        if isinstance(cause, httpx.ProxyError) or getattr(getattr(cause, "response", None), "status_code", 0) == 407:
            return f"the proxy refused the connection ({first_line(cause)}). Check HTTPS_PROXY and its password."
    for cause in causes:
        if isinstance(cause, errors.GatedRepoError):
            return "its owner restricts access. Ask for it on the Hub, and log in with `hf auth login`."
        if isinstance(cause, errors.RepositoryNotFoundError):
            return (
                f"there is no such folder, and no such public model on the Hub. {NAMING} "
                "For a private one, log in with `hf auth login`."
            )
        if isinstance(cause, errors.RevisionNotFoundError):
            return "it has no such revision. Give --revision a branch, a tag or a commit."
        if isinstance(cause, ImportError):
            return f"it needs a package that is not installed. {' '.join(str(cause).split())[:300]}"
        if isinstance(cause, errors.HFValidationError):
            return f"there is no such folder, and that is not a Hub name. {NAMING}"
        if isinstance(cause, errors.LocalEntryNotFoundError):
            return (
                "there is no such folder or earlier download, and the Hub can't be reached or refuses it. "
                f"Check the name and the network. {NAMING}"
            )
    return first_line(error)
