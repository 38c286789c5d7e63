import numpy as np
import pytest
from pytest import approx

from bot.analytics.returns import daily_returns, max_drawdown_pct, total_return_pct
from bot.analytics.statistics import (
    MIN_DAYS,
    alpha_pct,
    beta,
    information_ratio,
    sharpe,
    sortino,
    volatility_pct,
)
from tests.support.closes import price_table
from tests.support.luck_worlds import fat_and_clustered, interval_coverage, normal

BOOK, MARKET = fat_and_clustered(np.random.default_rng(0), (2, 500))


def figures(returns, benchmark, days_a_year=252):
    return {
        "volatility": volatility_pct(returns, days_a_year),
        "sharpe": sharpe(returns, days_a_year),
        "sortino": sortino(returns, days_a_year),
        "beta": beta(returns, benchmark),
        "alpha": alpha_pct(returns, benchmark, days_a_year),
        "information_ratio": information_ratio(returns, benchmark, days_a_year),
    }


def missing(returns, benchmark):
    return {name for name, estimate in figures(returns, benchmark).items() if estimate is None}


@pytest.mark.parametrize(("symbol", "year"), [("AAPL", 252), ("BA", 252), ("KO", 365)])
def test_every_figure_agrees_with_empyrical_on_ten_real_years(market, symbol, year):
    import empyrical  # Slow to import, and only this test needs it.

    curve, spy_curve = price_table(market, [symbol, "SPY"], "2016-01-01", "2025-12-31").T
    own, spy = empyrical.simple_returns(curve), empyrical.simple_returns(spy_curve)
    ours = figures(daily_returns(curve), daily_returns(spy_curve), year)
    assert len(own) > 2500
    assert {name: estimate.value for name, estimate in ours.items()} == approx(
        {
            "volatility": empyrical.annual_volatility(own, annualization=year) * 100,
            "sharpe": empyrical.sharpe_ratio(own, annualization=year),
            "sortino": empyrical.sortino_ratio(own, annualization=year),
            "beta": empyrical.beta(own, spy),
            "alpha": empyrical.alpha(own, spy, annualization=year) * 100,
            "information_ratio": empyrical.excess_sharpe(own, spy) * np.sqrt(year),
        },
        rel=1e-9,
    )
    assert total_return_pct(curve) == approx(empyrical.cum_returns_final(own) * 100, rel=1e-9)
    assert max_drawdown_pct(curve) == approx(empyrical.max_drawdown(own) * 100, rel=1e-9)


def test_intervals_hold_the_truth_under_fat_tails_and_clustered_volatility():
    coverage = interval_coverage(np.random.default_rng(11), (400, 504))
    del coverage["long-run volatility"]  # Not promised: a period without a storm cannot show one.
    assert min(coverage.values()) >= 0.9, coverage


def test_on_normal_days_the_sharpe_interval_is_little_wider_than_the_textbook_one():
    estimates = [sharpe(series, 252) for series in normal(np.random.default_rng(12), (200, 252))]
    assert 1.96 < np.mean([estimate.high - estimate.value for estimate in estimates]) < 1.96 * 1.25


def test_figures_wait_for_enough_days_on_which_the_book_moved():
    assert missing(BOOK[:MIN_DAYS], MARKET[:MIN_DAYS]) == set()
    mostly_cash = np.where(np.arange(500) < MIN_DAYS - 1, BOOK, 0)
    assert len(missing(mostly_cash, MARKET)) == 6


@pytest.mark.parametrize("days", [0, 1, MIN_DAYS - 1])
def test_a_short_record_is_too_early(days):
    assert len(missing(BOOK[:days], MARKET[:days])) == 6


@pytest.mark.filterwarnings("error")
def test_a_figure_that_the_series_leaves_undefined_is_none():
    assert len(missing(np.zeros(500), MARKET)) == 6
    assert missing(np.full(500, 0.0001), MARKET) == {"volatility", "sharpe", "sortino"}
    assert missing(np.abs(BOOK), MARKET) == {"sortino"}
    assert missing(BOOK, np.zeros(500)) == {"beta", "alpha"}
    assert missing(BOOK, BOOK) == {"information_ratio"}


def test_a_benchmark_of_other_days_is_refused():
    with pytest.raises(ValueError, match="same days"):
        information_ratio(BOOK, MARKET[:1], 252)
