"""Follows each day's shortlist for HORIZON_DAYS, to tell the strategy's part of a result from the roles' part.

Each comparison uses the exact mean of all possible random picks, so it needs no account and no random number. A
simulated account that drew from the shortlist would be biased: its caps often refuse every symbol on so short a list,
so it would be less invested, and the roles would be credited with the strategy's edge.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from math import isnan
from statistics import fmean

from bot.analytics.shadow_record import HORIZON_DAYS, PLACES, Lead
from bot.core.actions import Returns
from bot.simulation.shadows.signals import AgentsDay, Shortlist


def leads(returns: Returns, listed: Sequence[str], days: Sequence[AgentsDay]) -> tuple[Lead, Lead]:
    """Returns today's excess return of the shortlists over `listed`, and of the roles' picks over the shortlists.

    `days` end with today. A shortlist made after the open counts from the close.
    """
    *earlier, today = (day.shortlist for day in days[-HORIZON_DAYS - 1 :])
    running = [each for age, each in enumerate(reversed(earlier), 1) if age < HORIZON_DAYS or each.is_late]
    yesterday = days[-2].day if earlier else None
    strategy: list[float] = []
    roles: list[float] = []
    for shortlists, since in ((running, yesterday), ([] if today.is_late else [today], None)):
        if not (symbols := {symbol for each in shortlists for symbol in (*each.symbols, *each.chosen)}):
            continue
        moves = day_returns(returns, [*{*listed, *symbols}], since, days[-1].day)
        universe = _mean(moves, listed)
        for each in shortlists:
            if (own := _mean(moves, each.symbols)) is not None and universe is not None:
                strategy.append(own - universe)
            if (lead := _roles_lead(moves, each)) is not None:
                roles.append(lead)
    return Lead(round(sum(strategy), PLACES), len(strategy)), Lead(round(sum(roles), PLACES), len(roles))


def day_returns(returns: Returns, symbols: Sequence[str], since: date | None, today: date) -> dict[str, float]:
    """Returns each known return to today's close, from the close of `since` or else from today's open."""
    row = returns.over(symbols, [(since or today, today)], "close" if since else "open")[0].tolist()
    return {symbol: value for symbol, value in zip(symbols, row, strict=True) if not isnan(value)}


def _roles_lead(moves: Mapping[str, float], shortlist: Shortlist) -> float | None:
    """Returns the excess return of the roles' picks over the shortlist, or None if they picked all or none of it."""
    chosen, offered = _mean(moves, shortlist.chosen), _mean(moves, shortlist.offered)
    if chosen is None or offered is None or set(shortlist.chosen) == set(shortlist.offered):
        return None
    return chosen - offered


def _mean(moves: Mapping[str, float], symbols: Sequence[str]) -> float | None:
    known = [moves[symbol] for symbol in symbols if symbol in moves]
    return fmean(known) if known else None
