"""Checks a study's claims against its sources, and its sources against what code fetched."""

from collections.abc import Container
from math import isclose

from bot.core.evidence import Study


def unknown_sources(study: Study, fetched: Container[str]) -> list[str]:
    """The ids of sources that the study holds or cites and that code did not fetch, in just that form."""
    known = {source.id for source in study.sources if source.symbol == study.symbol and source.sha256() in fetched}
    forged = {source.id for source in study.sources if source.id not in known or source.sha256() not in fetched}
    cited = {claim.source for turn in study.turns for claim in turn.claims}
    return sorted(forged | (cited - known))


def wrong_figures(study: Study) -> list[str]:
    sources = {source.id: source.figures for source in study.sources}
    wrong = []
    for turn in study.turns:
        for claim in turn.claims:
            if (figures := sources.get(claim.source)) is None:
                continue
            for name, stated in claim.figures.items():
                actual = figures.get(name)
                # Rounding is allowed for; a different number is not.
                if actual is None or not isclose(stated, actual, rel_tol=0.005, abs_tol=0.05):
                    has = "no such figure" if actual is None else f"{actual:g}"
                    wrong.append(f"{turn.role} gave {name} as {stated:g}, but {claim.source} has {has}")
    return wrong
