"""Follows each day's shortlist for HORIZON_DAYS, to tell the strategy's part of a result from the roles' part.

Each comparison gives the exact mean of all possible random picks, so it needs no book, no cash and no random number.
A book that drew from the shortlist would not do: its caps and holdings often refuse every symbol on so short a list,
and the roles would be credited with the strategy's edge for being more invested.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from statistics import fmean

from bot.analytics.shadow_record import HORIZON_DAYS, PLACES, Lead
from bot.simulation.shadows.market import SharedMarket
from bot.simulation.shadows.signals import AgentsDay, Shortlist

Growth = Mapping[str, float]


def leads(market: SharedMarket, days: Sequence[AgentsDay], yesterday: date | None) -> tuple[Lead, Lead]:
    """Today's lead of the shortlists over the universe, and of the roles' choices over the shortlists.

    `days` end with today. A shortlist made after the open counts from the close.
    """
    *earlier, today = (day.shortlist for day in days[-HORIZON_DAYS - 1 :])
    running = [each for age, each in enumerate(reversed(earlier), 1) if age < HORIZON_DAYS or each.is_late]
    strategy: list[float] = []
    roles: list[float] = []
    for shortlists, since in ((running, yesterday), ([] if today.is_late else [today], None)):
        if not (symbols := {symbol for each in shortlists for symbol in (*each.symbols, *each.chosen)}):
            continue
        growth = market.growth({*market.symbols, *symbols}, since)
        universe = _mean(growth, market.symbols)
        for each in shortlists:
            if (own := _mean(growth, each.symbols)) is not None and universe is not None:
                strategy.append(own - universe)
            if (lead := _roles_lead(growth, each)) is not None:
                roles.append(lead)
    return Lead(round(sum(strategy), PLACES), len(strategy)), Lead(round(sum(roles), PLACES), len(roles))


def _roles_lead(growth: Growth, shortlist: Shortlist) -> float | None:
    """None where they took all or none of it, which says nothing of how well they choose."""
    chosen, offered = _mean(growth, shortlist.chosen), _mean(growth, shortlist.offered)
    if chosen is None or offered is None or set(shortlist.chosen) == set(shortlist.offered):
        return None
    return chosen - offered


def _mean(growth: Growth, symbols: Sequence[str]) -> float | None:
    known = [growth[symbol] for symbol in symbols if symbol in growth]
    return fmean(known) if known else None
