from datetime import UTC, date, datetime, timedelta
from decimal import Decimal as D

import pytest

from bot.analytics.attribution import attribution_of
from bot.analytics.funnel import count_stages, follow_ideas
from bot.analytics.performance import measure, rate_pct
from bot.analytics.shadow_record import ForwardReturn
from bot.core import events as e

DAY = date(2025, 3, 3)


def opened(venue="local"):
    return e.AccountOpened(venue, "hash", "stocks", DAY, D(1000), D(1000), "")


def closed(days, equity, spy=100, units=10, cash=None, prices=None):
    cash = D(equity if cash is None else cash)
    return e.DayClosed(DAY + timedelta(days), cash, D(equity), prices or {}, D(spy), D(units))


def moved(days, amount, kind="transfer"):
    return e.CashMoved("id", datetime(2025, 3, 3 + days, 15, tzinfo=UTC), kind, D(amount))


def test_a_deposit_is_no_profit_even_when_imported_before_an_earlier_close():
    own = measure([opened(), moved(1, 900), closed(0, 1100), closed(1, 2200), moved(2, -1200), closed(2, 1000)], {})
    assert own.return_pct == pytest.approx(21)
    assert (own.paid_in, own.profit, own.max_drawdown_pct) == (-300, 300, 0)


def test_a_reset_that_the_owner_accepted_is_no_profit():
    before = closed(0, 800, cash=300, prices={"AAA": D(50)})
    reset = [e.Corrected("a", cash_change=D(700)), e.Corrected("b", "AAA", D(0), qty_change=D(-10))]
    own = measure([opened(), before, *reset, closed(1, 1000)], {})
    assert (own.return_pct, own.profit) == (pytest.approx(-20), -200)


@pytest.mark.parametrize(
    ("venue", "name", "expected"), [("local", "SPY with dividends", 12.2), ("alpaca", "SPY without dividends", 10)]
)
def test_only_an_account_that_earns_dividends_is_compared_with_a_benchmark_that_does(venue, name, expected):
    a_split = closed(2, 1000, spy=55, units="20.4")
    own = measure([opened(venue), closed(0, 1000), closed(1, 1000, spy=110, units="10.2"), a_split], {})
    assert (own.benchmark, own.benchmark_return_pct) == (name, pytest.approx(expected))


def test_a_short_record_is_too_early_and_an_unclosed_one_has_no_figures():
    own = measure([opened(), *(closed(day, 1000 + day**2) for day in range(30))], {})
    assert own.return_pct > 0
    assert {own.sharpe, own.beta, own.alpha_pct, own.turnover_pct, own.hit_rate_pct, own.yearly_return_pct} == {None}
    assert measure([], {}) is measure([opened()], {}) is None


def test_profit_is_split_by_symbol_sector_and_reason_and_costs_add_up():
    results = [("AAA", 30, "take_profit"), ("BBB", -10, "stop"), ("AAA", -5, "stop")]
    trades = [e.PositionClosed(symbol, DAY, DAY, D(100), D(profit), reason) for symbol, profit, reason in results]
    packet = e.Researched(DAY, "id", "", "model", (), calls=3, tokens=500, cost_usd=D("0.02"))
    own = measure([opened(), *trades, packet, packet, moved(0, -2, "fee"), closed(0, 1013)], {"AAA": "Energy"})
    assert [(s.name, s.trades, s.wins, s.profit) for s in own.by_sector] == [
        ("Energy", 2, 1, 25),
        ("Unclassified", 1, 0, -10),
    ]
    assert [(s.name, s.profit) for s in own.by_exit_reason] == [("take_profit", 30), ("stop", -15)]
    assert [s.name for s in own.by_symbol] == ["AAA", "BBB"]
    assert (own.model_cost.calls, own.model_cost.tokens, own.model_cost.dollars, own.fees) == (6, 1000, D("0.04"), 2)


def test_turnover_and_exposure_of_a_book_that_is_bought_and_sold_once_in_a_year():
    fills = [e.Filled("id", datetime.now(UTC), "o", "AAA", side, D(10), D(100), D(0), "") for side in ("buy", "sell")]
    own = measure([opened(), *fills, *(closed(day, 1000, cash=250) for day in range(252))], {})
    assert (own.turnover_pct, own.mean_exposure_pct) == (pytest.approx(100), pytest.approx(75))


def test_a_hit_rate_has_wilsons_interval():
    rate = rate_pct(81, 263)  # Newcombe's worked example, in Statistics in Medicine 17 (1998).
    assert (rate.low, rate.high) == (pytest.approx(25.53, abs=0.01), pytest.approx(36.62, abs=0.01))


def test_each_idea_names_what_stopped_it_and_is_held_to_its_outcome():
    ratings = dict.fromkeys(("VETO", "RISK", "FULL", "SHY", "LATE"), "candidate") | {"DULL": "watch", "HELD": "hold"}
    stops = {"RISK": "RISK_MANAGER", "FULL": "SECTOR"}
    findings = tuple(e.Finding(s, r, 0.7, DAY, {"bull": "bullish"}, stops.get(s, "")) for s, r in ratings.items())
    ideas = follow_ideas(
        [
            closed(-1, 1000, prices={"HELD": D(1)}),
            e.Researched(
                DAY, "id", "", "model", findings, risk_stances={"aggressive": "bullish", "neutral": "neutral"}
            ),
            e.PlanAdopted(DAY, "id", "", "model", (("LATE", "buy"),)),
            e.PlanVetoed(DAY, "id", "owner", (("VETO", "buy"),)),
        ]
    )
    assert {idea.symbol: idea.stopped_by[0] for idea in ideas if not idea.is_review} == {
        "VETO": "VETOED",
        "RISK": "RISK_MANAGER",
        "FULL": "SECTOR",
        "SHY": "TRADER",
        "LATE": "NOT_EXECUTED",
        "DULL": "NOT_A_CANDIDATE",
    }
    assert list(count_stages(ideas).values()) == [6, 5, 2, 0, 0]
    found = attribution_of(ideas * 10, [ForwardReturn(DAY, "VETO", 9, 7), ForwardReturn(DAY, "RISK", -1, -3)], {})
    assert {c.name: c.mean_excess_pct for c in found.stopped if c.known} == {"VETOED": 7, "RISK_MANAGER": -3}
    rates = {r.role: r.hit_rate_pct.value for r in found.roles}
    assert rates == {"bull": 50, "trader": 50, "aggressive": 50, "risk_manager": 100}
    tied = attribution_of(ideas * 30, [ForwardReturn(DAY, "VETO", 9, 0)], {})
    assert tied.roles == [] and not any(cohort.beat_universe_pct for cohort in tied.stopped)
    assert [(c.name, c.ideas, c.known) for c in found.confidence] == [("0.7 to 0.8", 50, 20)]
