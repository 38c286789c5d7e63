"""Judges each call against the benchmark, and all the calls together against luck.

Calls overlap in time, so their outcomes are not independent. The test of luck therefore uses the daily returns of one
portfolio, long each open `candidate` and short each open `avoid`, in equal parts and net of the benchmark.
"""

from collections import defaultdict
from datetime import date, timedelta
from math import isnan

import numpy as np
from msgspec import Struct

from bot.analytics.returns import Floats
from bot.analytics.significance import Verdict, beta_adjusted, judge
from bot.core.actions import Returns
from bot.core.market import STOCKS
from bot.core.ports import Feed
from bot.watchlist.record import CallOutcome, RatingCall, WatchRecord

HORIZON_DAYS = 20
EARLIEST_OUTCOME = timedelta(weeks=HORIZON_DAYS / 5)
LONGEST_WAIT = timedelta(days=60)  # A call whose symbol still has no prices after this long is closed with no result.
# The direction that each rating bets on. `hold` and `watch` make no bet, and are not scored.
SIDES = {"candidate": 1, "avoid": -1}


class CallScore(Struct, frozen=True):
    judged: int  # How many `candidate` and `avoid` calls have a result.
    right: int
    mean_lead_pct: dict[str, float]  # For each rating, the mean return over the benchmark's.
    unknown: int  # How many `candidate` and `avoid` calls could not be judged, for lack of prices or a benchmark.
    verdict: Verdict


def awaiting_outcome(record: WatchRecord, today: date) -> list[RatingCall]:
    """The unjudged calls that may be old enough to judge, whether or not their symbols are still watched."""
    return [call for call in record.calls if today - call.counts_from > EARLIEST_OUTCOME and not record.outcome(call)]


def outcome_of(call: RatingCall, feed: Feed | None, today: date) -> CallOutcome | None:
    """The call's return over the benchmark's in 20 trading days, open to open. None until the feed has the prices."""
    if not call.benchmark:
        return CallOutcome(call.symbol, call.day, None)
    symbols = [call.symbol, call.benchmark]
    if feed and (bars := feed.bars(symbols).get(call.benchmark)) and bars.days[0] <= call.counts_from.toordinal():
        days = [day for day in map(date.fromordinal, bars.days.tolist()) if call.counts_from <= day < today]
        if len(days := days[: HORIZON_DAYS + 1]) > HORIZON_DAYS:
            returns = Returns(feed, symbols, days)
            own, theirs = returns.over(symbols, [(days[0], days[-1])], "open", "open")[0].tolist()
            if not isnan(own - theirs):
                lead_pct = round(100 * (own - theirs), 2)
                # `hold` and `watch` calls are not tested for luck, so need no daily returns.
                if call.rating not in SIDES:
                    return CallOutcome(call.symbol, call.day, lead_pct)
                dated, daily = returns.daily(symbols, days[0], days[-1])
                stock, market = np.nan_to_num(daily).T
                leads = (stock - market).round(4).tolist()
                return CallOutcome(call.symbol, call.day, lead_pct, dated, leads, market.round(4).tolist())
    return CallOutcome(call.symbol, call.day, None) if today - call.counts_from > LONGEST_WAIT else None


def score_calls(record: WatchRecord) -> CallScore:
    sided = [(call, record.outcome(call)) for call in record.calls if call.rating in SIDES]
    leads = [(call.rating, found.lead_pct) for call, found in sided if found and found.lead_pct is not None]
    by_rating = {rating: [lead for rated, lead in leads if rated == rating] for rating in SIDES}
    return CallScore(
        judged=len(leads),
        right=sum(SIDES[rating] * lead > 0 for rating, lead in leads),
        mean_lead_pct={rating: round(float(np.mean(own)), 2) for rating, own in by_rating.items() if own},
        unknown=sum(found is not None for _, found in sided) - len(leads),
        verdict=judge(_daily_book(sided), profiles=1, days_a_year=STOCKS.days_a_year),
    )


def _daily_book(sided: list[tuple[RatingCall, CallOutcome | None]]) -> Floats:
    """The daily excess returns of a portfolio of the calls, up to the first day that has an unjudged call.

    The part that the portfolio's beta explains is removed, since favouring volatile stocks in a rising market is no
    skill.
    """
    complete_until = min((call.counts_from for call, found in sided if not found), default=date.max)
    held: dict[date, list[tuple[float, float]]] = defaultdict(list)
    for call, found in sided:
        for day, lead, market in zip(found.days, found.leads, found.market, strict=True) if found else ():
            if day <= complete_until:
                held[day].append((SIDES[call.rating] * lead, SIDES[call.rating] * market))
    if not held:
        return np.zeros(0)
    leads, exposure = np.array([np.mean(held[day], axis=0) for day in sorted(held)]).T
    return beta_adjusted(leads, exposure)
