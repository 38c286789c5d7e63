import itertools
import math

import numpy as np
import pytest
from pytest import approx

from bot.analytics.significance import Rank, judge, rank_among, standings
from bot.analytics.statistics import MIN_DAYS
from tests.support import luck_worlds as worlds
from tests.support.closes import stock_returns
from tests.support.luck_worlds import YEAR, share_ever, with_skill


def verdict(active, profiles=2, days_a_year=YEAR, **more):
    return judge(active, profiles=profiles, days_a_year=days_a_year, **more)


def steady(information_ratio, days):
    """A record whose measured ratio is exactly this."""
    return np.resize([0.005, -0.005], days) + 0.005 * information_ratio / math.sqrt(YEAR)


@pytest.mark.parametrize("world", [worlds.fat_and_clustered, worlds.stopped_out, worlds.gains_cut])
def test_luck_is_seldom_called_skill_and_real_skill_is_found_within_two_years(world):
    series = world(np.random.default_rng(21), (1000, 2 * YEAR))
    assert share_ever("ahead", series) <= 0.05 / 2
    assert share_ever("behind", series) <= 0.05 / 2
    assert share_ever("ahead", with_skill(series, 3)) >= 0.8


def test_ten_years_of_weekly_readings_do_not_wear_the_guarantee_out():
    assert share_ever("ahead", worlds.fat_and_clustered(np.random.default_rng(22), (500, 10 * YEAR))) <= 0.05


@pytest.mark.parametrize(
    "outcomes", [(-0.3, 0.3), (-0.015, 0.005, 0.005, 0.005)], ids=["symmetric and huge", "skewed and within the cap"]
)
def test_the_bet_is_exactly_fair(outcomes):
    past = steady(1, 100)
    futures = [verdict([*past, *days]).evidence_ahead for days in itertools.product(outcomes, repeat=3)]
    assert np.mean(futures) == approx(verdict(past).evidence_ahead, rel=1e-12)


def test_on_real_prices_foresight_is_found_and_random_picking_is_not(market):
    stocks, rng = stock_returns(market), np.random.default_rng(23)
    assert verdict(worlds.picking(rng, stocks[:YEAR], foresight=True)).standing == "ahead"
    assert share_ever("ahead", [worlds.picking(rng, stocks) for _ in range(200)]) <= 0.05


def test_later_days_never_change_an_earlier_standing():
    active = with_skill(worlds.stopped_out(np.random.default_rng(24), (1, 300)), 5)[0]
    active[::7] = 0
    history = standings(active, profiles=2, days_a_year=YEAR)
    assert history == [verdict(active[: day + 1]).standing for day in range(300)]
    assert set(history) == {"too_early", "indistinguishable", "ahead"}


def test_more_profiles_need_more_evidence():
    alone = standings(steady(3, 600), profiles=1, days_a_year=YEAR).index("ahead")
    assert verdict(steady(3, alone + 1), profiles=1).evidence_ahead >= 20
    assert verdict(steady(3, alone + 1), profiles=2).standing == "indistinguishable"


def test_the_size_of_the_book_and_its_idle_days_do_not_change_the_evidence():
    active = steady(2, 200)
    assert verdict(active * 10).evidence_ahead == approx(verdict(active).evidence_ahead)
    assert verdict(np.insert(active, range(200), 0)).evidence_ahead == verdict(active).evidence_ahead


def test_a_lead_that_one_crash_wiped_out_is_not_ahead():
    after_crash = verdict([*steady(6, 500), -0.99])
    assert after_crash.evidence_ahead > after_crash.evidence_needed
    assert after_crash.standing == "indistinguishable"


def test_a_lead_that_fades_is_withdrawn():
    assert verdict(steady(3, 400)).standing == "ahead"
    assert verdict([*steady(3, 400), *steady(0, 1000)]).standing == "indistinguishable"


@pytest.mark.parametrize("information_ratio", [1, 2, -2])
def test_the_wait_is_about_how_long_the_same_pace_then_takes(information_ratio):
    history = standings(steady(information_ratio, 20 * YEAR), profiles=2, days_a_year=YEAR)
    took = history.index("ahead" if information_ratio > 0 else "behind") - 200
    assert verdict(steady(information_ratio, 200)).more_days == approx(took, rel=0.1)


@pytest.mark.filterwarnings("error")
def test_overwhelming_evidence_stays_a_finite_number():
    assert 1e100 < verdict(np.full(40 * YEAR, 0.01)).evidence_ahead < math.inf


@pytest.mark.parametrize("active", [[], np.zeros(500), np.full(MIN_DAYS - 1, 0.01)], ids=["new", "cash", "short"])
def test_without_enough_days_of_trading_it_is_too_early(active):
    assert verdict(active).standing == "too_early"


def test_each_standing_reads_as_one_plain_sentence():
    assert verdict([]).sentence == (
        "It is too early to tell skill from luck: a first reading needs about 3 more months of trading."
    )
    assert verdict(steady(3, 600), rank=Rank(2, 200), baseline="SPY at the same exposure").sentence == (
        "After 600 trading days, the strategy and the roles together are ahead of SPY at the same exposure "
        "by more than luck explains, "
        "and they rank 2nd of 201 among random pickers."
    )
    assert verdict(steady(-3, 1200)).sentence == (
        "After 1,200 trading days, the strategy and the roles together are behind the baseline "
        "by more than luck explains."
    )
    assert verdict(steady(0, 252), rank=Rank(111, 200)).sentence == (
        "After 252 trading days, the agents' result against the baseline is not distinguishable from luck, "
        "and they rank 111th of 201 among random pickers; at this pace it would take more than 20 years to know."
    )
    assert verdict(steady(2, 252)).sentence.endswith("it would take about 17 more months to know.")
    assert verdict(steady(1, 252)).sentence.endswith(" more years to know.")
    assert "about 1 more week of" in verdict(steady(2, MIN_DAYS - 1)).sentence


@pytest.mark.parametrize(("own", "place"), [(9, 1), (2.5, 2), (2, 3), (-9, 6)])
def test_the_rank_counts_from_the_best_and_splits_ties(own, place):
    assert rank_among(own, [3, 2, 2, 1, 0]) == Rank(place, 5)


def test_without_random_pickers_there_is_no_rank():
    assert rank_among(1, []) is None


def test_input_that_would_give_a_wrong_verdict_is_refused():
    with pytest.raises(ValueError, match="finite"):
        verdict([0.01, math.nan])
    with pytest.raises(ValueError, match="profiles"):
        verdict([0.01], profiles=0)
