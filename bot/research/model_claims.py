"""Reads the claims in a model's answer, and finds the numbers in it that the gateway would refuse a buy for."""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.core.briefing import Dossier
from bot.core.evidence import Claim, Role, Source, Study, Turn
from bot.core.grounding import unsupported, wrong_figures

MOST_NAMED = 4


def claims_in(answer: dict[str, Any], sources: Sequence[Source]) -> list[Claim]:
    return [claim for said in answer.get("claims", ()) for claim in _by_source(said, sources)]


def _by_source(said: dict[str, Any], sources: Sequence[Source]) -> Iterator[Claim]:
    """A sentence may draw on two sources, and a claim has one. Each figure is held to the source that has its name."""
    owners = {name: source.id for source in sources for name in source.figures}
    figures: dict[str, dict[str, float]] = {said["source"]: {}}
    for figure in said.get("figures", ()):
        figures.setdefault(owners[figure["name"]], {})[figure["name"]] = figure["value"]
    return (Claim(text=said["text"], source=source, figures=own) for source, own in figures.items())


def objection(role: Role, dossier: Dossier, answer: dict[str, Any]) -> str:
    """Empty when every number is borne out."""
    claims = claims_in(answer, dossier.sources)
    turn = Turn(role=role, stance="neutral", summary=answer["summary"], claims=claims)
    study = Study(symbol=dossier.symbol, sources=dossier.sources, turns=[turn], assessment=None)
    texts = [("a claim", claim.text) for claim in claims]
    texts += [(f"the {field}", answer[field]) for field in ("thesis", "invalidation") if field in answer]
    return "; ".join([*wrong_figures(study), *unsupported(study, texts)][:MOST_NAMED])
