"""`--push-to-hub`."""

from pathlib import Path

import huggingface_hub

from tlkit.console import say
from tlkit.errors import TlkitError, first_line
from tlkit.files import MANIFEST, read_json
from tlkit.reports.pages import REPORT


def prepare_repository(name: str) -> str:
    """Before training, so that a missing login costs seconds. Gives the repository's full name."""
    try:
        return str(huggingface_hub.HfApi().create_repo(name, private=True, exist_ok=True).repo_id)
    except Exception as error:  # the client's errors, and those of its HTTP library, share no other base
        raise TlkitError(
            f"Can't write to {name} on the Hub: {first_line(error)} Check the name, and log in with `hf auth login`."
        ) from error


def upload(run: Path, repository: str) -> None:
    """What tlkit wrote, less the predictions and the report, which hold the user's texts."""
    files = [name for name in read_json(run / MANIFEST) if not name.startswith("predictions/") and name != REPORT]
    try:
        huggingface_hub.HfApi().upload_folder(
            repo_id=repository, folder_path=run, allow_patterns=files, commit_message="Add a model trained with tlkit"
        )
    except Exception as error:
        raise TlkitError(
            f"The run is whole in {run}, but its upload failed: {first_line(error)} Send it with `hf upload`, "
            "leaving out predictions/ and report.html, which hold your texts."
        ) from error
    say(f"Uploaded to {repository}.")
