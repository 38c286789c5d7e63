"""The tables of settings in docs/commands.md. A setting's meaning is the docstring under its field."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, get_args, get_origin

import msgspec
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.core.policy import AgentSettings, Budgets, Limits, McpServer, ModelFacts, ProfileFile, WorkerSettings

AGENT_TABLES = {
    "": AgentSettings,
    "budget.": Budgets,
    'models."NAME".': ModelFacts,
    "mcp.": McpServer,
    "workers.": WorkerSettings,
}


def table(*rows: tuple[str, ...]) -> str:
    """The first row is the header."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], ("---",) * len(rows[0]), *rows[1:]))


def profile_table() -> str:
    return table(("Key", "Default", "Meaning"), *_rows("", ProfileFile))


def agents_table() -> str:
    return table(("Key", "Default", "Meaning"), *(row for each in AGENT_TABLES.items() for row in _rows(*each)))


def limits_table() -> str:
    shipped = load_profiles(TEMPLATE)
    rows = (
        (f"`{name}`", *(str(getattr(profile.limits, name)) for profile in shipped.values()), meaning)
        for name, meaning in meanings(Limits).items()
    )
    return table(("Key", *shipped, "Meaning"), *rows)


def meanings(model: type[BaseModel]) -> dict[str, str]:
    """Pydantic can read these docstrings too, but would parse the source at every start of the program."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    return {
        field.target.id: below.value.value
        for field, below in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _rows(prefix: str, model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, meaning in meanings(model).items():
        field = model.model_fields[name]
        choices = f" One of {', '.join(get_args(field.annotation))}." if get_origin(field.annotation) is Literal else ""
        yield f"`{prefix}{name}`", _default(field), meaning + choices


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default in (None, "", {}):
        return ""
    return f"`{msgspec.json.Encoder(decimal_format='number').encode(field.default).decode()}`"
