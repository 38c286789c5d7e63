import tracemalloc
from datetime import date, timedelta

import numpy as np
import pytest

from bot.analytics.selection import judge_lead, walk_forward
from tests.support import luck_worlds as worlds


@pytest.mark.parametrize("world", [worlds.very_fat, worlds.gains_cut])
def test_luck_is_seldom_named_among_variants_that_are_alike_and_fat_tailed(world):
    rng = np.random.default_rng(1)
    leads = map(judge_lead, worlds.variants_of(world, rng, 300, 250))
    assert np.mean([lead.is_real for lead in leads]) <= 0.05


def test_a_real_edge_is_found_and_holding_more_of_the_same_is_none():
    [returns] = worlds.variants_of(worlds.fat_and_clustered, np.random.default_rng(2), 1, 1260)
    returns[7] += 1.5 / 252**0.5 * returns[7].std()
    lead = judge_lead(returns)
    assert (lead.best, lead.is_real, lead) == (7, True, judge_lead(returns))
    assert judge_lead(np.array([[0.5], [1], [2]]) * returns[7]).p_value == 1


def test_beating_one_poor_variant_does_not_set_the_best_apart_from_its_twins():
    rng = np.random.default_rng(3)
    returns = rng.normal(0, 0.01, 1000) + rng.normal(0, 0.001, (4, 1000))
    returns[3] -= 0.003
    lead = judge_lead(returns)
    assert lead.is_real and sorted([lead.best, *lead.close_rivals]) == [0, 1, 2]


DAYS = [day for at in range(1100) if (day := date(2021, 3, 1) + timedelta(at)).weekday() < 5]


def test_a_walk_forward_chooses_without_seeing_the_year_that_it_chooses_for():
    returns = worlds.momentum_search(np.random.default_rng(4), len(DAYS), drift=0)
    walk = walk_forward(returns, DAYS, 252)
    assert [str(DAYS[first]) for first, _, _ in walk.years] == ["2022-01-03", "2023-01-02", "2024-01-01"]
    for at, (first, _, picked) in enumerate(walk.years):
        altered = returns.copy()
        altered[picked - 1, first:] += 0.05
        assert walk_forward(altered, DAYS, 252).years[: at + 1] == walk.years[: at + 1]
    assert walk_forward(returns[:, 150:400], DAYS[150:400], 252) is None


def test_with_no_edge_hindsight_leads_among_240_but_seldom_wins_and_the_walk_forward_does_not_lead():
    rng, trials = np.random.default_rng(5), []
    for _ in range(60):
        returns = worlds.momentum_search(rng, len(DAYS), drift=0)
        lead, walk = judge_lead(returns), walk_forward(returns, DAYS, 252)
        growths = np.prod(1 + returns[:, walk.years[0][0] :], axis=1)
        trials.append((lead.is_real, walk.growth[-1] - growths.mean(), growths[lead.best] - growths.mean()))
    named, *leads = np.array(trials).T
    chosen, hindsight = (each.mean() / each.std() * len(each) ** 0.5 for each in leads)
    assert named.mean() <= 0.05 and chosen < 2 < hindsight


def test_judging_five_thousand_variants_takes_less_memory_than_their_returns():
    returns = np.random.default_rng(6).normal(0, 0.01, (5000, len(DAYS)))
    tracemalloc.start()
    judge_lead(returns), walk_forward(returns, DAYS, 252)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < returns.nbytes
