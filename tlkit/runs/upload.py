"""`--push-to-hub`. Only the files that are named here leave the machine, without paths or words of the data."""

import shutil
import tempfile
from pathlib import Path

import huggingface_hub

from tlkit.config.fields import Settings
from tlkit.config.recipes import RECIPE, map_locations, read_stored_recipe, recipe_text, resolver
from tlkit.console import say
from tlkit.data.text.abbreviations import KNOWN
from tlkit.errors import TlkitError, first_line
from tlkit.features.scope import SCOPE
from tlkit.files import read_json, write_json
from tlkit.models.files import adapter
from tlkit.models.files.sentence_modules import SENTENCE_FILES
from tlkit.models.heads.head import HEAD_WEIGHTS
from tlkit.reports.card import public_values
from tlkit.reports.record import METRICS, RECORD
from tlkit.runs.contents import listed_files
from tlkit.runs.swap import link_files

TOKENIZER = (
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "*.spm",
    "vocab.json",
    "target_vocab.json",
)
UPLOADED = (
    *("README.md", RECORD, METRICS, RECIPE),
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json", *TOKENIZER),
    *(HEAD_WEIGHTS, SCOPE, *SENTENCE_FILES),
    *(f"adapter/{name}" for name in (HEAD_WEIGHTS, SCOPE, adapter.CONFIG, adapter.WEIGHTS, RECORD, *TOKENIZER)),
)


def prepare_repository(name: str) -> str:
    """Check before training that the repository can be written to, and return its full name."""
    client = huggingface_hub.HfApi()
    try:
        repository = str(client.create_repo(name, private=True, exist_ok=True).repo_id)
        client.auth_check(repository, write=True)  # Creating one that exists needs only the right to read it.
    except Exception as error:  # the client's errors, and those of its HTTP library, share no other base
        raise TlkitError(
            f"Can't write to {name} on the Hub: {first_line(error)} "
            "Check the name, and log in with `hf auth login` and a token that may write."
        ) from error
    return repository


def upload(run: Path, repository: str, schema: type[Settings]) -> None:
    public = Path(tempfile.mkdtemp(prefix="tlkit-upload-"))
    names = _copy_public_files(run, public, schema)
    try:
        huggingface_hub.HfApi().upload_folder(
            repo_id=repository,
            folder_path=public,
            allow_patterns=names,
            commit_message="Add a model trained with tlkit",
        )
    except Exception as error:
        raise TlkitError(
            f"The run is whole in {run}, but its upload failed: {first_line(error)} "
            f"Send its public files with `hf upload {repository} {public} .`, and then delete that folder."
        ) from error
    shutil.rmtree(public)
    say(f"Uploaded to {repository}.")


def _copy_public_files(run: Path, public: Path, schema: type[Settings]) -> list[str]:
    files = sorted({path for pattern in UPLOADED for path in run.glob(pattern)} & listed_files(run))
    link_files((path for path in files if path.name != RECIPE), run, public)
    values = read_stored_recipe(run, schema)
    command, _ = values.pop("command"), values.pop("format_version")
    values = public_values(schema, map_locations(schema, values, resolver(run)))
    (public / RECIPE).write_text(recipe_text(command, values), encoding="utf-8")
    for path in list(public.rglob(RECORD)):
        if splitting := (record := read_json(path)).get("splitting"):  # Version 1 learned any word with a full stop.
            splitting["abbreviations"] = [word for word in splitting["abbreviations"] if word in KNOWN]
            write_json(path, record)
    for path in list(public.rglob(adapter.CONFIG)):
        config = read_json(path)
        if not config["revision"]:  # A model on the Hub has one, and a folder has none.
            write_json(path, config | {"base_model_name_or_path": Path(config["base_model_name_or_path"]).name})
    return [path.relative_to(run).as_posix() for path in files]
