import numpy as np
import pytest

from bot.analytics.selection import judge_lead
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
