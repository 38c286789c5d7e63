"""Follows each day's shortlist for HORIZON_DAYS, to tell the strategy's part of a result from the roles' part.

Each comparison gives the exact mean of all possible random picks, so it needs no book, no cash and no random number.
A book that drew from the shortlist would not do: its caps and holdings often refuse every symbol on so short a list,
and the roles would be credited with the strategy's edge for being more invested.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from math import isnan
from statistics import fmean

from bot.analytics.shadow_record import HORIZON_DAYS, PLACES, Lead
from bot.core.actions import Returns
from bot.simulation.shadows.signals import AgentsDay, Shortlist


def leads(returns: Returns, listed: Sequence[str], days: Sequence[AgentsDay]) -> tuple[Lead, Lead]:
    """Today's lead of the shortlists over the `listed` symbols, and of the roles' choices over the shortlists.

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
    """From the close of `since`, or else from today's open, to today's close. An unknown return is left out."""
    row = returns.over(symbols, [(since or today, today)], "close" if since else "open")[0].tolist()
    return {symbol: value for symbol, value in zip(symbols, row, strict=True) if not isnan(value)}


def _roles_lead(moves: Mapping[str, float], shortlist: Shortlist) -> float | None:
    """None where they took all or none of it, which says nothing of how well they choose."""
    chosen, offered = _mean(moves, shortlist.chosen), _mean(moves, shortlist.offered)
    if chosen is None or offered is None or set(shortlist.chosen) == set(shortlist.offered):
        return None
    return chosen - offered


def _mean(moves: Mapping[str, float], symbols: Sequence[str]) -> float | None:
    known = [moves[symbol] for symbol in symbols if symbol in moves]
    return fmean(known) if known else None
