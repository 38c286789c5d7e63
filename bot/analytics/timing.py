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

# Each symbol has four running sums: its days with a weight, those weights, its days with a return, and those returns.
SUMS = 4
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
    sums = np.concatenate((before[None], np.stack((is_judged, held, is_known, own), axis=1))).cumsum(axis=0)
    averages = sums[:, 1::2] / np.maximum(sums[:, ::2], 1)
    # Today's weight is known in advance and counts towards its average. Today's return does not.
    tilts, surprises = is_judged * (held - averages[1:, 0]), is_known * (own - averages[:-1, 1])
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
