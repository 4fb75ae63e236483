"""Reading the body of a request for predictions."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from tlkit.data.examples import Example
from tlkit.errors import TlkitError, first_line, listing, quoted
from tlkit.jobs.serve.batcher import size_of
from tlkit.prediction.predictor import Predictor

FORM = 'Send a JSON object such as {"inputs": ["A text."]}.'
MOST_TOP_K = 1000


class Options(BaseModel, strict=True, allow_inf_nan=False):
    """What a request may set for itself. An option that is null or absent stays as the server has it."""

    top_k: int | None = Field(None, ge=1, le=MOST_TOP_K)
    min_score: float | None = Field(None, ge=0, le=1)
    explain: bool | None = None


class Asked(NamedTuple):
    examples: list[Example]
    predictor: Predictor
    ids: list[dict[str, Any]]  # for each input, its `id` if it has one


def asked(body: bytes, with_options: Callable[..., Predictor]) -> Asked:
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {first_line(error)}. {FORM}") from None
    if not isinstance(given, dict) or not isinstance(inputs := given.get("inputs"), list):
        raise TlkitError(f"The body has no list of inputs. {FORM}")
    if others := sorted(given.keys() - {"inputs", *Options.model_fields}):
        raise TlkitError(
            f"The body has {listing(others)} beside the inputs. It may have {listing(Options.model_fields)}, and an "
            'input may be {"id": 1, "text": "A text."}. Other options are flags of `tlkit serve`.'
        )
    try:
        predictor = with_options(**Options.model_validate(given).model_dump(exclude_none=True))
    except ValidationError as error:
        wrong = error.errors()[0]
        raise TlkitError(f"{wrong['loc'][0]} can't be {quoted(wrong['input'])}: {wrong['msg'].lower()}.") from None
    except TlkitError as error:
        raise TlkitError(re.sub(r"--([\w-]+)", lambda flag: flag[1].replace("-", "_"), str(error))) from None
    settings = predictor.settings
    if len(inputs) > settings.max_inputs:
        raise HTTPException(
            413, f"{len(inputs):,} inputs are over the limit of {settings.max_inputs:,} (--max-inputs)."
        )
    if any(isinstance(x, dict) and list(x) == ["id"] for x in inputs):
        raise TlkitError('An input has only an id. Give its text too, as in {"id": 1, "text": "A text."}.')
    ids = [{"id": x.pop("id")} if isinstance(x, dict) and "id" in x else {} for x in inputs]
    if odd := [x["id"] for x in ids if x and type(x["id"]) not in (str, int, type(None))]:
        raise TlkitError(f"An id is a text or a whole number, not {quoted(odd[0])}.")
    examples = _examples(predictor, inputs)
    if settings.explain and (size := size_of(examples, predictor)) > settings.max_bytes:
        raise HTTPException(
            413, f"Explaining this is like reading {size:,} characters, which is over --max-bytes. Send less at a time."
        )
    return Asked(examples, predictor, ids)


def _examples(predictor: Predictor, inputs: list[Any]) -> list[Example]:
    try:
        examples = predictor.examples(inputs)
    except TlkitError as error:  # A client can't follow advice about flags.
        sentences = [x for x in re.split(r"(?<=\.) (?=[A-Z])", str(error)) if " --" not in x] or [str(error)]
        raise TlkitError(
            " ".join([*sentences, 'An input is a text, or a list such as ["first text", "second text"].'])
        ) from None
    if len(examples) != len(inputs):
        raise TlkitError(f"{len(inputs):,} inputs were read as {len(examples):,} examples. Give one example in each.")
    return examples
