"""Whether the best of several backtests leads by more than luck, and what choosing it in advance would have made.

The test is White's reality check. Each variant's returns are scaled to one volatility, so that merely holding
more is no lead. Luck is simulated by flipping the sign of whole months of the leads, for every variant at once, which
keeps their fat tails, their stormy spells and their likeness to one another. See docs/backtest.md.
"""

from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from itertools import pairwise

import numpy as np
from msgspec import Struct

from bot.analytics.returns import Floats

LEVEL = 0.025  # The significance level: one side of a 95% interval, which leaves a margin for skewed returns.
FLIPS, SEED = 3999, 1
FEWEST_BLOCKS, SHORTEST_BLOCK, LONGEST_BLOCK = 12, 5, 21
FEWEST_DAYS = FEWEST_BLOCKS * SHORTEST_BLOCK
CLEARLY = 2.0  # The best variant clearly beats another if it leads by this many standard errors.
FLIPS_AT_ONCE = 250  # The sign flips are done in batches, since all at once would take 160 MB for 5,000 variants.


class BestLead(Struct, frozen=True):
    """The result of the reality check. A variant is identified by its index in the grid."""

    best: int
    p_value: float | None  # How often luck alone gives any variant such a lead. None when there are too few days.
    is_real: bool
    close_rivals: list[int]  # The variants that the best one does not clearly beat, head to head.


class Walk(Struct, frozen=True):
    years: list[tuple[int, int, int]]  # Each year's first day, the day after its last, and its variant, all from 0.
    growth: Floats  # The equity curve, which starts at 1 on the close before the first of those years.


def judge_lead(returns: Floats) -> BestLead:
    """`returns` are by [variant, day]. The best has the highest Sharpe ratio, and its lead is over the average."""
    days, best = returns.shape[1], _best(returns)
    others = [each for each in range(len(returns)) if each != best]
    if days < FEWEST_DAYS:
        return BestLead(best, None, False, others)
    length = min(max(days // (2 * FEWEST_BLOCKS), SHORTEST_BLOCK), LONGEST_BLOCK)
    blocks = _divided(np.add.reduceat(returns, np.arange(0, days, length), axis=1), _deviations(returns))
    # The leads are not scaled by their own spread, which would flatter a variant whose rare losses have yet to come.
    leads = blocks - blocks.mean(axis=0)
    flips = np.split(_signs(blocks.shape[1]), range(FLIPS_AT_ONCE, FLIPS, FLIPS_AT_ONCE))
    by_luck = np.concatenate([(signs @ leads.T).max(axis=1) for signs in flips])
    p_value = (1 + int((by_luck >= leads[best].sum() - 1e-9).sum())) / (FLIPS + 1)
    gaps = _self_normalised(blocks[best] - blocks).sum(axis=1)
    return BestLead(best, p_value, p_value <= LEVEL, [each for each in others if gaps[each] < CLEARLY])


def walk_forward(returns: Floats, days: Sequence[date], days_a_year: int) -> Walk | None:
    """Holds through each calendar year the variant that was best before it. The first choice needs half a year."""
    firsts = [at for at in range(days_a_year // 2, len(days)) if days[at].year != days[at - 1].year]
    if not firsts:
        return None
    years = [(first, end, _best(returns[:, :first])) for first, end in pairwise([*firsts, len(days)])]
    earned = np.concatenate([[0.0], *(returns[picked, first:end] for first, end, picked in years)])
    return Walk(years, np.cumprod(1 + earned))


def _best(returns: Floats) -> int:
    """The variant with the highest Sharpe ratio. One that never moved counts as 0."""
    return int(_divided(returns.mean(axis=1, keepdims=True), _deviations(returns)).argmax())


@lru_cache(maxsize=1)
def _signs(blocks: int) -> Floats:
    return np.random.default_rng(SEED).choice((-1.0, 1.0), (FLIPS, blocks))


def _deviations(returns: Floats) -> Floats:
    """Each variant's standard deviation, as a column. Unlike numpy's `std`, this makes no copy of `returns`."""
    variances = np.vecdot(returns, returns) / returns.shape[1] - returns.mean(axis=1) ** 2
    return np.asarray(np.sqrt(np.maximum(variances, 0))[:, None])


def _self_normalised(blocks: Floats) -> Floats:
    """Scales each row so that it sums to a t statistic."""
    return _divided(blocks, np.sqrt((blocks**2).sum(axis=1, keepdims=True)))


def _divided(values: Floats, spread: Floats) -> Floats:
    """Divides by `spread`, giving 0 where the spread is only rounding error."""
    return np.asarray(np.divide(values, spread, out=np.zeros_like(values), where=spread > 1e-10))
