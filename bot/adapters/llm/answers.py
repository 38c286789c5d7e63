"""Validates a model's answer against its JSON schema, whether or not the provider enforced that schema."""

import re
from math import inf
from typing import Any

from bot.adapters.llm.wire import Completion, Failure
from bot.adapters.llm.wrappers import unwrapped
from bot.adapters.secrets import redact
from bot.core.models import Schema
from bot.core.text import shorten, without_controls

_BOUNDS = {"minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"}
# llama.cpp, on which local servers run, refuses a whole schema for one length of 2,000 or more.
LARGEST_BOUND = 1999


def without_bounds(schema: Schema, above: float = -inf) -> Schema:
    """Drops the bounds that are above this value. With none left, it is a schema that every provider takes."""
    plain = {name: value for name, value in schema.items() if name not in _BOUNDS or value <= above}
    if "properties" in plain:
        plain["properties"] = {name: without_bounds(each, above) for name, each in plain["properties"].items()}
    if "items" in plain:
        plain["items"] = without_bounds(plain["items"], above)
    return plain


def read_reply(reply: Completion, schema: Schema, partial: bool = False) -> dict[str, Any]:
    """The validated answer in a reply. Raises Failure, and never tries to read a decision out of prose."""
    if reply.ending in ("length", "max_tokens"):
        raise Failure("garbled", "the answer was cut off at the output cap")
    if reply.ending:
        raise Failure("garbled", f"the answer was ended by {reply.ending[:40]}")
    if not reply.text.strip():
        raise Failure("garbled", "the answer was empty")
    return fitted(unwrapped(reply.text, schema["properties"]), schema, partial)


def fitted(value: Any, schema: Schema, partial: bool = False) -> dict[str, Any]:
    """Validates an answer. Overlong text is shortened, and any other breach of the schema raises Failure."""
    from jsonschema import Draft202012Validator

    if partial and isinstance(value, dict):
        value = {name: each for name, each in value.items() if name in schema["properties"] and each is not None}
        schema = {**schema, "required": [], "minProperties": 1}
    answer: dict[str, Any] = _tidied(value, schema)
    for error in Draft202012Validator(schema).iter_errors(answer):
        # The message names the rule and not the value, which is the model's own unbounded text.
        place = ".".join(map(str, error.absolute_path)) or "the answer"
        raise Failure("garbled", f"{place} broke the schema's rule {error.validator}: {error.validator_value}")
    return answer


def _tidied(value: Any, schema: Schema) -> Any:
    if isinstance(value, dict) and "properties" in schema:
        return {name: _tidied(each, schema["properties"].get(name, {})) for name, each in value.items()}
    if isinstance(value, list) and "items" in schema:
        return [_tidied(each, schema["items"]) for each in value]
    if isinstance(value, str) and "maxLength" in schema:
        # A server that enforces maxLength cuts anywhere, even inside a number, so the last word is dropped.
        if len(value) == schema["maxLength"] and not re.search(r"…$|\D[.!?]$", value):
            value = value[:-1].rsplit(" ", 1)[0] + "…"
        return shorten(without_controls(redact(value)), schema["maxLength"])
    if isinstance(value, str | int) and "enum" in schema:  # A model may write "Bullish", or 20 for "20".
        return next((each for each in schema["enum"] if each.lower() == str(value).lower()), value)
    return value
