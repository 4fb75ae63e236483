"""Reading requests for vectors, in the form of OpenAI's interface, and for search."""

import json
from base64 import b64encode
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException

from tlkit.config.retrieval import Method
from tlkit.data.examples import Example
from tlkit.data.tables.cells import as_text
from tlkit.errors import TlkitError, first_line, quoted
from tlkit.prediction.predictor import Predictor

B = TypeVar("B", bound=BaseModel)

MOST_HITS = 10_000  # in one answer


class EmbeddingBody(BaseModel, strict=True, extra="forbid"):
    input: Any
    model: str | None = None  # The server has one model, whatever a client calls it.
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = Field(None, ge=1)
    input_type: Literal["query", "document", "passage"] | None = None
    user: str | None = None


class SearchBody(BaseModel, strict=True, extra="forbid"):
    queries: list[str] | None = None
    query: str | None = None
    k: int = Field(10, ge=1)
    method: Method = "auto"


def _parsed(kind: type[B], body: bytes, form: str) -> B:
    try:
        return kind.model_validate(json.loads(body))
    except ValidationError as error:
        wrong = error.errors()[0]
        name = quoted(wrong["loc"][0]) if wrong["loc"] else "The body"
        raise HTTPException(400, f"{name}: {wrong['msg'].lower()}. Send an object such as {form}.") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"The body is not JSON: {first_line(error)}. Send an object such as {form}.") from None


def _texts(given: Any, most: int) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    if texts == []:
        raise TlkitError("The list is empty. Send one or more texts.")
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise TlkitError(
            "Send a text, or a list of texts. Token ids of another tokenizer mean nothing to this model, "
            "so with LangChain set check_embedding_ctx_length=False."
        )
    if len(texts) > most:
        raise HTTPException(413, f"{len(texts):,} inputs are over the limit of {most:,} (--max-inputs).")
    return [as_text(text, f"input {number}") for number, text in enumerate(texts, 1)]


class AskedVectors(NamedTuple):
    examples: list[Example]
    predictor: Predictor
    is_base64: bool

    @classmethod
    def of(cls, body: bytes, with_options: Callable[..., Predictor]) -> "AskedVectors":
        given = _parsed(EmbeddingBody, body, '{"input": ["A text."]}')
        options = {
            "dimensions": given.dimensions,
            "input_type": given.input_type and given.input_type.replace("passage", "document"),
        }
        try:
            predictor = with_options(**{name: value for name, value in options.items() if value})
        except TlkitError as error:
            raise TlkitError(str(error).replace("--", "")) from None
        texts = _texts(given.input, predictor.settings.max_inputs)
        return cls(list(map(Example, texts)), predictor, given.encoding_format == "base64")

    def answer(self, predictions: list[dict[str, Any]], model: str) -> dict[str, Any]:
        def spelled(vector: list[float]) -> Any:
            return b64encode(np.array(vector, "<f4").tobytes()).decode() if self.is_base64 else vector

        data = [
            {"object": "embedding", "index": at, "embedding": spelled(x["vector"])} for at, x in enumerate(predictions)
        ]
        tokens = sum(map(len, self.predictor.task.tokens.texts([x["text"] for x in predictions])))
        return {
            "object": "list",
            "data": data,
            "model": model,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }


def searched(body: bytes, search: Callable[..., Any], most: int) -> Any:
    """Return a list of hits for `query`, or one such list for each of `queries`."""
    given = _parsed(SearchBody, body, '{"query": "A question?", "k": 10}')
    if (given.query is None) == (given.queries is None):
        raise TlkitError('Give either "query" or "queries".')
    texts = _texts(given.queries if given.query is None else given.query, most)
    if len(texts) * given.k > MOST_HITS:
        raise HTTPException(413, f"An answer holds at most {MOST_HITS:,} documents. Lower k, or send fewer queries.")
    found = search(texts, given.k, method=given.method)
    return found if given.query is None else found[0]
