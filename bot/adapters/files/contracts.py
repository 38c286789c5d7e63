"""Validates a TOML document against a pydantic model, and forgives spellings whose meaning the model makes plain."""

from collections.abc import Iterator
from decimal import Decimal
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bot.adapters.files.numbers import Numbers
from bot.adapters.files.toml import Document, Key
from bot.core.errors import BadInput, Problem
from bot.core.money import plain
from bot.core.policy import OFF
from bot.core.text import Unreadable, close_match, shown, squash, suggest

Model = TypeVar("Model", bound=BaseModel)
_EITHER_SIGN = {"loss_cut_pct"}  # Settings whose sign is ignored, since people write a loss as −7 or as 7.
_FRACTIONS = {"min_confidence"}  # Settings that are fractions, so that "65%" is read as 0.65.
# A spreadsheet saves 15% as 0.15, so a percentage under 1 is refused unless it has a % sign. These settings are often
# under 1%, and have a lower threshold.
_LEAST_BARE_PERCENT = {"risk_at_stop_pct": Decimal("0.1")}


def fit(document: Document, model: type[Model], below: dict[str, Any] | None = None) -> Model:
    """The document as a model. Raises BadInput with every mistake. `below` supplies values for keys left out."""
    validation = _Validation(document, model)
    try:
        result = model.model_validate(overlay(below or {}, validation.tidy(document.values, model, ())))
        if not validation.problems:
            return result
    except ValidationError as error:
        for details in error.errors():
            validation.explain(details)
    raise BadInput(sorted(validation.problems, key=lambda problem: problem.line))


def overlay(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    return below | {
        name: overlay(below[name], value) if isinstance(value, dict) and isinstance(below.get(name), dict) else value
        for name, value in above.items()
    }


class _Validation:
    def __init__(self, document: Document, model: type[BaseModel]) -> None:
        self.document, self.model = document, model
        self.problems = list(document.problems)
        self.blamed: set[Key] = set()  # The keys that already have a problem, so that each mistake is reported once.

    def tidy(self, value: Any, annotation: Any, key: Key) -> Any:
        """Converts a loosely typed value to what its annotation expects, or leaves it for pydantic to refuse."""
        for kind in _alternatives(annotation):
            origin, arguments = get_origin(kind), get_args(kind)
            if isinstance(value, dict) and _is_model(kind):
                return self._table(value, kind, key)
            if isinstance(value, dict) and origin is dict:
                return {
                    self.tidy(name, arguments[0], (*key, name)): self.tidy(item, arguments[1], (*key, name))
                    for name, item in value.items()
                }
            if isinstance(value, list | str) and origin in (list, tuple, set, frozenset):
                items = value if isinstance(value, list) else [item for item in value.split(",") if item.strip()]
                return [self.tidy(item, arguments[0], (*key, index)) for index, item in enumerate(items)]
            if isinstance(value, str) and origin is Literal:
                return self._choice(value, arguments, key)
            if kind in (int, float, Decimal):
                return OFF if isinstance(value, str) and squash(value) == OFF else self._number(value, key)
        return value.strip() if isinstance(value, str) else value

    def _table(self, table: dict[str, Any], model: type[BaseModel], key: Key) -> dict[str, Any]:
        fields = {field.alias or name: field for name, field in model.model_fields.items()}
        names = {squash(name): name for name in fields}
        tidied = {}
        for written, value in table.items():
            if (name := names.get(squash(written))) is None:
                self._unknown(written, model, key)
            elif name in tidied:
                self._report((*key, name), f"`{name}` is set twice", "Keep one of them.")
            else:
                tidied[name] = self.tidy(value, fields[name].annotation, (*key, name))
        return tidied

    def _unknown(self, written: str, model: type[BaseModel], key: Key) -> None:
        where = f" in [{_dotted(key)}]" if key else " here"
        cause = f"{shown(written)} is not a setting{where}"
        if home := next((home for home in _settings(self.model) if squash(home[-1]) == squash(written)), None):
            place = f"under [{_dotted(home[:-1])}]" if home[:-1] else "above the first [table]"
            self._report((*key, written), cause, f"Move it {place}.")
            self.blamed.add((*home, "missing"))
        else:
            self._report((*key, written), cause, suggest(written, model.model_fields))
            self.blamed.add((*key, close_match(written, model.model_fields) or "", "missing"))

    def _choice(self, value: str, choices: tuple[Any, ...], key: Key) -> Any:
        by_name = {squash(str(choice)): choice for choice in choices}
        if squash(value) not in by_name:
            remedy = suggest(value, [str(choice) for choice in choices])
            self._report(key, f"`{_dotted(key)}` cannot be {shown(value)}", remedy)
        return by_name.get(squash(value), value)

    def _number(self, value: Any, key: Key) -> Any:
        name = next(part for part in reversed(key) if isinstance(part, str))
        # A document with no lines holds settings that were already checked.
        typed_bare = self.document.lines and "%" not in str(value)
        try:
            if isinstance(value, bool):
                raise Unreadable(str(value).lower(), "is not a number", "Write it as in 15.")
            if isinstance(value, str):
                value = _read_number(value.strip(), name)
            if typed_bare and name.endswith("_pct"):
                _refuse_a_fraction(value, name)
        except Unreadable as error:
            self._report(key, f"`{_dotted(key)}`: {error.cause}", error.remedy)
            return None
        if isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) > 30:
            self._report(key, f"`{_dotted(key)}` is out of all range", "Write it as in 15.")
            return None
        if name in _EITHER_SIGN and isinstance(value, int | Decimal):
            return abs(value)
        return value

    def explain(self, details: ErrorDetails) -> None:
        key = tuple(part for part in details["loc"] if part != "[key]")
        if key in self.blamed:
            return
        if details["type"] != "missing":
            value = details["input"]
            subject = f"`{_dotted(key)}`" if key else "the file"
            cause = f"{subject} is not valid" if isinstance(value, dict) else f"{subject} cannot be {shown(value)}"
            remedy = details["msg"].removeprefix("Value error, ").replace("Input should", "It should")
            self._report(key, cause, remedy[0].upper() + remedy[1:].rstrip(".") + ".")
        elif (*key, "missing") not in self.blamed and not self._unreadable(key):
            where = f"under [{_dotted(key[:-1])}]" if key[:-1] else "to the file"
            example = "`version = 1` at the top" if key == ("version",) else f"it {where}, as the shipped files do"
            self._report(key, f"`{_dotted(key)}` is missing", f"Add {example}.")

    def _unreadable(self, key: Key) -> bool:
        return any(problem.line == self.document.line_of(key) for problem in self.document.problems)

    def _report(self, key: Key, cause: str, remedy: str) -> None:
        self.blamed.add(key)
        self.problems.append(Problem(self.document.label, self.document.line_of(key), cause, remedy))


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _settings(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield (name,)
        for table in filter(_is_model, _alternatives(field.annotation)):
            yield from ((name, *inner) for inner in _settings(table))


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


def _read_number(text: str, name: str) -> Decimal:
    number = Numbers(()).read(text.removesuffix("%"))
    if not text.endswith("%") or name.endswith("_pct"):
        return number
    if name in _FRACTIONS:
        return number / 100
    raise Unreadable(text, "is a percentage, and this setting is not", "Write it in the unit that its name gives.")


def _refuse_a_fraction(value: Any, name: str) -> None:
    if isinstance(value, Decimal) and value.is_finite() and -30 <= value.adjusted() < 0:
        size = abs(value)
        if 0 < size < _LEAST_BARE_PERCENT.get(name, 1):
            small, large = plain(size), plain(size * 100)
            raise Unreadable(value, f"could mean {small}% or {large}%", f'Write {large}, or "{small}%".')


def _dotted(key: Key) -> str:
    return ".".join(part[:40] for part in key if isinstance(part, str))
