"""The verdict's like-for-like test: the agents' replayed book against the random pickers.

Both trade the same universe under the same rules and fills, so neither a universe chosen in hindsight nor a broker's
kind fills can give the agents a lead.
"""

from bot.ledger.luck import Verdict, judge, rank_among
from bot.ledger.returns import Floats, as_floats, growth_curve, total_return_pct
from bot.ledger.shadow_record import ShadowRecord

BASELINE = "the average random picker"
NO_SHADOWS = "It is too early to tell skill from luck: the shadow books have not been run yet."


def active_returns(record: ShadowRecord) -> Floats:
    """The replay's return less the pickers' mean.

    Stops leave the two with different amounts invested. The gap at the last close is filled with the equal-weight
    return, so that being more invested in a rising universe is no lead either.
    """
    days = record.days
    gaps = as_floats([0, *(day.replay_exposure - day.pickers_exposure for day in days[:-1])])
    leads = as_floats([day.replay_return - day.pickers_return for day in days])
    return leads - gaps * as_floats([day.equal_weight_return for day in days])


def verdict_of(record: ShadowRecord, profiles: int, days_a_year: int) -> Verdict:
    own = round(total_return_pct(growth_curve([day.replay_return for day in record.days])), 4)
    rank = rank_among(own, record.picker_returns_pct)
    return judge(active_returns(record), profiles=profiles, days_a_year=days_a_year, rank=rank, baseline=BASELINE)
