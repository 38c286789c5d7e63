"""A portfolio's verdict: whether its weights were high before returns that were high.

Each day's lead is (weight − its average to date) × (return − its average to date), summed over the symbols, so
exposure to what rises is no skill. The weights are the strategy's own, as written: neither drift nor a limit is timing.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from bot.analytics.returns import Floats
from bot.analytics.shadow_record import TimingRecord
from bot.analytics.significance import Verdict, judge, waiting_time
from bot.core.events import AnyEvent, StrategyDecided
from bot.core.text import counted, percent

# Each symbol's running sums: its days with a weight, those weights, its days with a return, those returns, and their
# squares.
SUMS = 5
# A symbol whose daily returns vary by less than this, about 2% a year, is cash. The interest on Treasury bills is known
# in advance, so buying them after rates have risen would otherwise pass for timing.
CASH_DEVIATION = 0.00125
# The average return also covers the past that a strategy is shown. Otherwise a rule that buys last year's losers would
# be measured against an average that their bad luck has pulled down, and would pass for skilled in a market of noise.
WARM_UP_DAYS = 315
NO_TIMING = "The strategy's weights have never changed, so there is no timing to judge."


def timing_leads(weights: Floats, returns: Floats, before: Floats) -> tuple[Floats, Floats]:
    """Each day's lead, and the running sums afterwards, which are `before` for the days that follow.

    Both are by [day, symbol]. A return is NaN where it is unknown, and a day without weights has a row of NaN.
    """
    is_known, is_judged = np.isfinite(returns), np.isfinite(weights)
    own, held = np.nan_to_num(returns), np.nan_to_num(weights)
    added = np.stack((is_judged, held, is_known, own, own**2), axis=1)
    sums = np.concatenate((before[None], added)).cumsum(axis=0)
    # Today's weight is known in advance and counts towards its average. Today's return does not.
    usual_weights = sums[1:, 1] / np.maximum(sums[1:, 0], 1)
    usual_returns, usual_squares = (sums[:-1, each] / np.maximum(sums[:-1, 2], 1) for each in (3, 4))
    is_risky = usual_squares - usual_returns**2 > CASH_DEVIATION**2
    tilts, surprises = is_judged * (held - usual_weights), is_known * is_risky * (own - usual_returns)
    return (tilts * surprises).sum(axis=1), sums[-1]


def timing_verdict(
    events: Iterable[AnyEvent], record: TimingRecord | None, profiles: int, days_a_year: int
) -> Verdict | None:
    """The verdict on timing. None until there is a record, unless the weights have never changed."""
    decisions = [event.weights for event in events if type(event) is StrategyDecided and event.weights is not None]
    found = judge(record.leads if record else [], profiles=profiles, days_a_year=days_a_year)
    if len({frozenset(each for each in weights.items() if each[1]) for weights in decisions}) == 1:
        return replace(found, standing="no_timing", more_days=None, sentence=NO_TIMING)
    if not record or found.standing == "too_early":
        wait = waiting_time(found.more_days, days_a_year)
        sentence = f"It is too early to judge the strategy's timing: a first reading needs {wait}."
        return replace(found, sentence=sentence) if record else None
    yearly = percent(100 * days_a_year * float(np.mean(record.leads)))
    made = (
        f"After {counted(len(record.leads), 'trading day')}, the strategy's timing has made {yearly} a year "
        "over its average weights, before trading costs"
    )
    if found.standing != "indistinguishable":
        return replace(
            found, sentence=f"{made}, which is {'better' if found.standing == 'ahead' else 'worse'} than luck explains."
        )
    wait = waiting_time(found.more_days, days_a_year)
    return replace(found, sentence=f"{made}, which could be luck; at this pace it would take {wait} to know.")
