"""Reads a JSON document that came from outside, and names the line of each mistake in it."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from bot.core.errors import BadInput, Problem

if TYPE_CHECKING:
    from jsonschema import ValidationError as SchemaError

Model = TypeVar("Model", bound=BaseModel)
# The path of keys and indexes to a mistake in a document, and its description.
Mistake = tuple[Sequence[str | int], str]

MAX_BYTES = 10_000_000
MAX_KEYS = 1000
MAX_MISTAKES = 20
_PUNCTUATION = re.compile(r"[\s,:]*")


@cache
def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}


def read_document(model: type[Model], content: bytes, file: str) -> Model:
    """Validates the document against its published JSON schema, and then against the model's own checks."""
    text, document = _decode(content, file)
    mistakes = _schema_mistakes(model, document)
    if not mistakes:
        try:
            return model.model_validate(document)
        except ValidationError as error:
            mistakes = [(each["loc"], each["msg"].removeprefix("Value error, ")) for each in error.errors()]
    remedy = f"See schemas/{model.__name__.lower()}.schema.json."
    raise BadInput(
        Problem(file, _line_of(text, path), f"{'.'.join(map(str, path)) or 'the document'}: {cause[:200]}", remedy)
        for path, cause in mistakes[:MAX_MISTAKES]
    )


def _decode(content: bytes, file: str) -> tuple[str, Any]:
    if len(content) > MAX_BYTES:
        raise BadInput(Problem(file, 0, f"the file is over the limit of {MAX_BYTES:,} bytes"))
    try:
        text = content.decode(json.detect_encoding(content))  # PowerShell writes UTF-16.
        return text, json.loads(text, object_pairs_hook=_no_repeats)
    except json.JSONDecodeError as error:
        remedy = "Remove the ``` lines round it." if error.doc.lstrip().startswith("```") else ""
        raise BadInput(Problem(file, error.lineno, f"not valid JSON: {error.msg}", remedy)) from None
    except UnicodeDecodeError:
        raise BadInput(Problem(file, 0, "not UTF-8 text", "Save it as UTF-8.")) from None
    except RecursionError:
        raise BadInput(Problem(file, 0, "nested far too deeply")) from None
    except ValueError as error:
        raise BadInput(Problem(file, 0, str(error))) from None


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MAX_KEYS:
        raise ValueError(f"an object is over the limit of {MAX_KEYS:,} keys")
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key[:40]!r} is given twice in one object")
        members[key] = value
    return members


def _schema_mistakes(model: type[BaseModel], document: Any) -> list[Mistake]:
    from jsonschema import Draft202012Validator

    errors = islice(Draft202012Validator(schema_of(model)).iter_errors(document), MAX_MISTAKES)
    return [(list(cause.absolute_path), cause.message) for error in errors for cause in _causes(error)]


def _causes(error: "SchemaError") -> Iterable["SchemaError"]:
    """Where the schema allows several shapes, reports only the mistakes in the one that the writer chose."""
    if not error.context:
        return [error]
    shapes: dict[object, list[SchemaError]] = {}
    for each in error.context:
        shapes.setdefault(each.relative_schema_path[0], []).append(each)

    def distance(found: list["SchemaError"]) -> tuple[bool, int]:
        another_kind = any(e.validator == "const" or (e.validator == "type" and not e.relative_path) for e in found)
        return another_kind, len(found)

    return [cause for each in min(shapes.values(), key=distance) for cause in _causes(each)]


def _line_of(text: str, path: Sequence[str | int]) -> int:
    position = _skip(text, 0)
    for step in path:
        position = _member_start(text, position, step) or position
    return text.count("\n", 0, position) + 1


def _member_start(text: str, start: int, step: str | int) -> int | None:
    if text[start] not in "{[":
        return None
    decode = json.JSONDecoder().raw_decode
    position, index = _skip(text, start + 1), 0
    while text[position] not in "}]":
        key: object = index
        if text[start] == "{":
            key, end = decode(text, position)
            position = _skip(text, end)
        if key == step:
            return position
        position, index = _skip(text, decode(text, position)[1]), index + 1
    return None


def _skip(text: str, position: int) -> int:
    match = _PUNCTUATION.match(text, position)
    return match.end() if match else position
