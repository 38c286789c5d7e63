from decimal import Decimal

import numpy as np
import pytest
from pytest import approx

from bot.analytics.returns import (
    daily_returns,
    drawdowns,
    growth_curve,
    max_drawdown_pct,
    total_return_pct,
)
from tests.support.closes import price_table

STOCKBENCH = "AAPL AMGN AMZN AXP BA CAT CRM GS HD HON IBM JNJ JPM MCD MSFT PG SHW TRV UNH V"


def test_the_published_stockbench_baseline_is_reproduced(market):
    prices = np.array(price_table(market, STOCKBENCH.split(), "2025-03-03", "2025-06-30", "open"))
    curve = (prices / prices[0]).mean(axis=1)  # Equal weights, bought once.
    assert round(total_return_pct(curve), 1) == 0.4
    assert round(max_drawdown_pct(curve), 1) == -15.2


def test_decimal_equity_gives_a_return_for_each_day_after_the_first():
    assert daily_returns([Decimal(100), Decimal(110), Decimal(99)]) == approx([0.1, -0.1])


def test_a_deposit_is_no_profit_and_a_withdrawal_no_drawdown():
    curve = growth_curve(daily_returns([100, 110, 1110, 1221, 21], flows=[0, 0, 1000, 0, -1200]))
    assert total_return_pct(curve) == approx(21)
    assert max_drawdown_pct(curve) == 0


def test_a_day_with_a_flow_is_measured_on_all_the_money_that_was_at_work():
    assert daily_returns([1, 1010, 0], flows=[0, 999, -1111]) == approx([0.01, 0.1])


def test_an_account_earns_nothing_until_it_is_funded():
    assert daily_returns([0, 0, 100, 105], flows=[0, 0, 100, 0]) == approx([0, 0, 0.05])


def test_drawdown_is_measured_from_the_highest_point_so_far():
    assert drawdowns([100, 90, 120, 60, 150]) == approx([0, -0.1, 0, -0.5, 0])
    assert max_drawdown_pct([100, 90, 120, 60, 150]) == approx(-50)


@pytest.mark.parametrize("curve", [[], [100], [0, 0]])
def test_an_empty_record_has_no_return_and_no_drawdown(curve):
    assert total_return_pct(curve) == max_drawdown_pct(curve) == sum(daily_returns(curve)) == 0


def test_series_that_cannot_be_true_are_refused():
    with pytest.raises(ValueError, match="finite"):
        max_drawdown_pct([100, float("nan"), 50])
    with pytest.raises(ValueError, match="same days"):
        daily_returns([100, 110], flows=[10])
