"""Checks an exchange with the stand-in against Alpaca's official OpenAPI files."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

FILES = {"paper-api.alpaca.markets": "alpaca-trading-api.json", "data.alpaca.markets": "alpaca-market-data-api.json"}
# The rows of one list are built alike, and checking a year of bars would slow every test.
ROWS_CHECKED = 3


@cache
def _spec(path):
    return json.loads(path.read_bytes())


def check(folder, request, body=None):
    check_exchange(_spec(folder / FILES[request.host]), request, body)


def check_exchange(spec, request, body):
    """Raises AssertionError unless the request, and the body of its good answer if given, follow the spec."""
    what = f"{request.method} {request.path}"
    operation = _operation(spec, request)
    parameters = [_resolve(spec, parameter) for parameter in operation.get("parameters", [])]
    known = {parameter["name"]: parameter for parameter in parameters if parameter["in"] == "query"}
    assert request.query.keys() <= known.keys(), f"{what} takes no {request.query.keys() - known.keys()}"
    for name, parameter in known.items():
        assert name in request.query or not parameter.get("required"), f"{what} needs {name}"
        if name in request.query:
            schema = _resolve(spec, parameter["schema"])
            _validate(spec, schema, _typed(request.query[name], schema.get("type")), f"{name} of {what}")
    if request.body:
        schema = _resolve(spec, _json_schema(spec, operation["requestBody"]))
        _validate(spec, schema | {"unevaluatedProperties": False}, request.json(), f"The body of {what}")
    if body is not None:
        _validate(spec, _json_schema(spec, operation["responses"]["200"]), _sample(body), f"The answer to {what}")


def _operation(spec, request):
    path = request.target.partition("?")[0]
    templates = [path] if path in spec["paths"] else [name for name in spec["paths"] if _fits(name, path)]
    assert templates, f"The spec has no {path}"
    assert request.method.lower() in spec["paths"][templates[0]], f"The spec has no {request.method} {path}"
    return spec["paths"][templates[0]][request.method.lower()]


def _fits(template, path):
    return re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)


def _resolve(spec, node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = spec["components"][kind][name]
    return node


def _json_schema(spec, node):
    return _resolve(spec, node)["content"]["application/json"]["schema"]


def _typed(text, kind):
    return (
        text.split(",") if kind == "array" else json.loads(text) if kind in ("integer", "number", "boolean") else text
    )


def _sample(value):
    if isinstance(value, dict):
        return {name: _sample(inner) for name, inner in value.items()}
    return [_sample(row) for row in value[-ROWS_CHECKED:]] if isinstance(value, list) else value


def _validate(spec, schema, value, what):
    for error in Draft202012Validator(schema | {"components": spec["components"]}).iter_errors(value):
        raise AssertionError(f"{what} breaks the spec at {error.json_path}: {error.message[:300]}")
