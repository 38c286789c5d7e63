"""The verdict's like-for-like test: the agents' replayed book against the random pickers.

Both trade the same universe under the same rules and fills, so neither a universe chosen in hindsight nor a broker's
kind fills can give the agents a lead.
"""

import numpy as np

from bot.ledger.luck import Verdict, judge, rank_among
from bot.ledger.returns import Floats, as_floats, growth_curve, total_return_pct
from bot.ledger.shadow_record import ShadowRecord

TILT_DAYS, MIN_TILT_DAYS = 250, 20
BASELINE = "the average random picker"
NO_SHADOWS = "It is too early to tell skill from luck: the shadow books have not been run yet."


def active_returns(record: ShadowRecord) -> Floats:
    """The replay's return less the pickers' mean, and less what taking more of the universe's risk explains.

    In a rising universe it is no lead to be more invested, as stops can leave a book, or to hold what swings more.
    """
    days = record.days
    universe = as_floats([day.equal_weight_return for day in days])
    own = universe * as_floats([0, *(day.replay_exposure for day in days[:-1])])
    theirs = universe * as_floats([0, *(day.pickers_exposure for day in days[:-1])])
    leads = as_floats([day.replay_return - day.pickers_return for day in days]) - (own - theirs)
    return leads - _tilts(leads, own) * own


def _tilts(leads: Floats, market: Floats) -> Floats:
    """Each day's slope of the leads on the market, from earlier days alone, so that no past verdict ever changes."""

    def sums(values: Floats) -> Floats:
        return np.convolve(values, np.r_[0, np.ones(TILT_DAYS)])[: len(values)]

    invested = as_floats(market != 0)
    count = sums(invested)
    means = sums(market) / np.maximum(count, 1)
    covariance = sums(market * leads) - means * sums(invested * leads)
    variance = sums(market**2) - means**2 * count
    known = (count >= MIN_TILT_DAYS) & (variance > 0)
    tilts: Floats = np.divide(covariance, variance, out=np.zeros(len(leads)), where=known)
    return tilts


def verdict_of(record: ShadowRecord, profiles: int, days_a_year: int) -> Verdict:
    own = round(total_return_pct(growth_curve([day.replay_return for day in record.days])), 4)
    rank = rank_among(own, record.picker_returns_pct)
    return judge(active_returns(record), profiles=profiles, days_a_year=days_a_year, rank=rank, baseline=BASELINE)
