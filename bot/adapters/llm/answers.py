"""Validates a model's answer against its JSON schema, whether or not the provider enforced that schema."""

import re
from typing import Any

from bot.adapters.llm.wire import Completion, Failure
from bot.adapters.llm.wrappers import unwrapped
from bot.adapters.secrets import redact
from bot.core.models import Schema
from bot.core.text import shorten, without_controls

_BOUNDS = {"minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum"}
# llama.cpp, on which local servers run, refuses a whole schema for one length of 2,000 or more.
LONGEST_BOUND = 1999


def as_sent(schema: Schema, *, with_bounds: bool) -> Schema:
    """The schema with bounds that llama.cpp takes, or else with none, which is the subset that every provider takes."""
    sent = {name: value for name, value in schema.items() if with_bounds or name not in _BOUNDS}
    if "maxLength" in sent:
        sent["maxLength"] = min(sent["maxLength"], LONGEST_BOUND)
    if "properties" in sent:
        sent["properties"] = {name: as_sent(each, with_bounds=with_bounds) for name, each in sent["properties"].items()}
    if "items" in sent:
        sent["items"] = as_sent(sent["items"], with_bounds=with_bounds)
    return sent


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
        if len(value) in (schema["maxLength"], LONGEST_BOUND) and not re.search(r"…$|\D[.!?]$", value):
            value = value[:-1].rsplit(" ", 1)[0] + "…"
        return shorten(without_controls(redact(value)), schema["maxLength"])
    if isinstance(value, str | int) and "enum" in schema:  # A model may write "Bullish", or 20 for "20".
        return next((each for each in schema["enum"] if each.lower() == str(value).lower()), value)
    return value
