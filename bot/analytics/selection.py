"""Whether the best of several backtests leads by more than luck, allowing for how many were tried.

This is White's reality check. Each variant's returns are scaled to one volatility, so that merely holding
more is no lead. Luck is simulated by flipping the sign of whole months of the leads, for every variant at once, which
keeps their fat tails, their stormy spells and their likeness to one another. See docs/backtest.md.
"""

from functools import lru_cache
from math import sqrt

import numpy as np
from msgspec import Struct

from bot.analytics.returns import Floats

LEVEL = 0.025  # One side of the usual 95% interval. It also leaves room for lopsided returns, which flips do not keep.
FLIPS, SEED = 3999, 1
FEWEST_BLOCKS, SHORTEST_BLOCK, LONGEST_BLOCK = 12, 5, 21
FEWEST_DAYS = FEWEST_BLOCKS * SHORTEST_BLOCK
CLEARLY = 2.0  # Standard errors.


class BestLead(Struct, frozen=True):
    """Variants are given by their place in the grid, from 0."""

    best: int
    p_value: float | None  # How often luck alone gives any variant such a lead. None when there are too few days.
    is_real: bool
    close_rivals: list[int]  # Those that the best does not clearly beat, one against one.


def sharpe_ratios(returns: Floats, days_a_year: int) -> Floats:
    """`returns` are by [variant, day]. One that never moved has 0."""
    return np.asarray(_scaled(returns).mean(axis=1) * sqrt(days_a_year))


def judge_lead(returns: Floats) -> BestLead:
    """The best has the highest Sharpe ratio, and its lead is over the average of all."""
    scaled, days = _scaled(returns), returns.shape[1]
    best = int(scaled.mean(axis=1).argmax())
    others = [each for each in range(len(returns)) if each != best]
    if days < FEWEST_DAYS:
        return BestLead(best, None, False, others)
    length = min(max(days // (2 * FEWEST_BLOCKS), SHORTEST_BLOCK), LONGEST_BLOCK)
    blocks = np.add.reduceat(scaled, np.arange(0, days, length), axis=1)
    # Not divided by their own spread, which would flatter a variant whose rare losses have yet to come.
    leads = blocks - blocks.mean(axis=0)
    by_luck = (_signs(blocks.shape[1]) @ leads.T).max(axis=1)
    p_value = (1 + int((by_luck >= leads[best].sum() - 1e-9).sum())) / (FLIPS + 1)
    gaps = _self_normalised(blocks[best] - blocks).sum(axis=1)
    return BestLead(best, p_value, p_value <= LEVEL, [each for each in others if gaps[each] < CLEARLY])


@lru_cache(maxsize=1)
def _signs(blocks: int) -> Floats:
    return np.random.default_rng(SEED).choice((-1.0, 1.0), (FLIPS, blocks))


def _scaled(returns: Floats) -> Floats:
    return _divided(returns, returns.std(axis=1, keepdims=True, ddof=int(returns.shape[1] > 1)))


def _self_normalised(blocks: Floats) -> Floats:
    """Each row then sums to a t statistic."""
    return _divided(blocks, np.sqrt((blocks**2).sum(axis=1, keepdims=True)))


def _divided(values: Floats, spread: Floats) -> Floats:
    """A spread that is only rounding error counts as none."""
    return np.asarray(np.divide(values, spread, out=np.zeros_like(values), where=spread > 1e-10))
