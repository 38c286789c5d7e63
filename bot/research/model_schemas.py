"""The shape of each role's answer. Symbols, source ids and figure names are enums, so none can be made up.

Reasons come before verdicts, since a model writes the fields in order. Most providers are not sent the bounds,
so a list has room for more than the prompt asks for.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

from bot.core.briefing import Dossier
from bot.core.evidence import MAX_PROSE_CHARS, MAX_SUMMARY_CHARS, Claim, Rating, Role, Source, Study, Turn
from bot.core.grounding import unsupported, wrong_figures
from bot.core.lessons import MAX_LESSON_CHARS
from bot.core.models import Schema
from bot.research.engine import SIZES

HORIZONS = (5, 10, 20, 40, 60)
_CONFIDENCE = {"type": "number", "minimum": 0, "maximum": 1}
_FIGURE = {"type": "number", "minimum": -(10**15), "maximum": 10**15}
_BOOLEAN = {"type": "boolean"}
MOST_NAMED = 4


def _record(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _text(most: int) -> Schema:
    return {"type": "string", "minLength": 1, "maxLength": most}


def _list(item: Schema, most: int) -> Schema:
    return {"type": "array", "items": item, "maxItems": most}


def _one_of(choices: Iterable[object]) -> Schema:
    """Returns the schema of a choice among strings. Some providers allow no other type in an enum."""
    return {"type": "string", "enum": list(dict.fromkeys(map(str, choices)))}


_STANCE = _one_of(("bullish", "bearish", "neutral"))


def turn(sources: Sequence[Source], round_: int = 1) -> Schema:
    """Returns the schema of a turn. With no sources it has no claims, and after the first round the role may pass."""
    fields = {}
    if sources:
        claim = {"text": _text(200), "source": _one_of(source.id for source in sources)}
        # News figures are not offered, since a model would cite a headline's numbers as the count of headlines.
        if names := [name for source in sources if source.kind != "news" for name in source.figures]:
            claim["figures"] = _list(_record(name=_one_of(names), value=_FIGURE), 8)
        fields["claims"] = _list(_record(**claim), 4)
    return _record(**fields, summary=_text(450), stance=_STANCE, **({"is_new": _BOOLEAN} if round_ > 1 else {}))


RULING = _record(
    summary=_text(300),
    thesis=_text(400),
    counterargument=_text(300),
    unknowns=_list(_text(120), 6),
    invalidation=_text(200),
    rating=_one_of(get_args(Rating)),
    confidence=_CONFIDENCE,
    horizon_days=_one_of(HORIZONS),
)
ANSWER = _record(text=_text(900))
LESSON = _record(text=_text(MAX_LESSON_CHARS))


def ideas(symbols: Sequence[str]) -> Schema:
    action = _one_of(("buy", "trim", "exit"))
    idea = _record(symbol=_one_of(symbols), reason=_text(200), action=action, size=_one_of(SIZES))
    return _record(summary=_text(450), ideas=_list(idea, len(symbols)))


def calls(symbols: Sequence[str]) -> Schema:
    action = _one_of(("buy", "sell", "hold"))
    call = _record(symbol=_one_of(symbols), action=action, halve=_BOOLEAN, confidence=_CONFIDENCE)
    return _record(summary=_text(450), calls=_list(call, len(symbols)))


def longer(schema: Schema, scale: int, name: str = "") -> Schema:
    """Returns the schema with room for `scale` times the text and twice the claims, up to what a packet can hold."""
    if "maxLength" in schema:
        most = MAX_SUMMARY_CHARS if name == "summary" else MAX_PROSE_CHARS
        return {**schema, "maxLength": min(scale * schema["maxLength"], most)}
    if "properties" in schema:
        return {**schema, "properties": {key: longer(each, scale, key) for key, each in schema["properties"].items()}}
    if "items" in schema:
        count = schema["maxItems"] * (min(scale, 2) if name == "claims" else 1)
        return {**schema, "items": longer(schema["items"], scale), "maxItems": count}
    return schema


def claims_in(answer: dict[str, Any], sources: Sequence[Source]) -> list[Claim]:
    """Returns an answer's claims. One that is repeated word for word is kept once."""
    said = answer.get("claims", [])
    return [claim for at, each in enumerate(said) if each not in said[:at] for claim in _by_source(each, sources)]


def _by_source(said: dict[str, Any], sources: Sequence[Source]) -> Iterator[Claim]:
    """Splits a claim that draws on several sources, so that each figure is checked against the source that has it."""
    owners = {name: source.id for source in sources for name in source.figures}
    figures: dict[str, dict[str, float]] = {said["source"]: {}}
    for figure in said.get("figures", ()):
        figures.setdefault(owners[figure["name"]], {})[figure["name"]] = figure["value"]
    return (Claim(text=said["text"], source=source, figures=own) for source, own in figures.items())


def objection(role: Role, dossier: Dossier, answer: dict[str, Any]) -> str:
    """Returns a complaint about the answer's numbers that the evidence lacks, or "" if there are none."""
    claims = claims_in(answer, dossier.sources)
    turn = Turn(role=role, stance="neutral", summary=answer["summary"], claims=claims)
    study = Study(symbol=dossier.symbol, sources=dossier.sources, turns=[turn], assessment=None)
    texts = [("a claim", claim.text) for claim in claims]
    texts += [(f"the {field}", answer[field]) for field in ("thesis", "invalidation") if field in answer]
    return "; ".join(list(dict.fromkeys([*wrong_figures(study), *unsupported(study, texts)]))[:MOST_NAMED])
