"""The live shell, woken four times a day, and the simulated one must end every day with the same books."""

import random
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from math import inf

import numpy as np
import pytest

from bot.adapters.brokers import local
from bot.adapters.brokers.local import LocalBroker
from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.recorded import LAST_MINUTE, RecordedFeed, universe_of
from bot.adapters.files.dataset import Dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles, with_settings
from bot.adapters.stores.memory import MemoryStore
from bot.core.actions import in_order
from bot.core.calendar import shared_calendar
from bot.core.events import DayClosed, Filled
from bot.core.market import STOCKS, Bars, Dividend, Earnings, Instrument, Reorganization, Split
from bot.core.paths import CONTROL_PATH
from bot.research.heuristic import Heuristic
from bot.research.strategies.strategy import load_strategy, strategy_of
from bot.routines.desk import Desk, Mode, Services
from bot.routines.wake import wake
from bot.simulation import account
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange, SimulatedMarket

SEEDS, WARM_UP_DAYS, DAYS, SYMBOLS = 200, 55, 30, "ABCDEF"
PROFILES = load_profiles(TEMPLATE)
LIMITS = {
    "position_pct": (12, 30, 60),
    "order_pct": (6, 15, 50),
    "risk_at_stop_pct": (1, 4),
    "cash_floor_pct": (0, 5, 30),
    "daily_deployment_pct": (15, 60),
    "new_positions_a_week": (1, 4),
    "sector_pct": (25, 60),
    "shock_breaker_pct": (1, 4),
    "drawdown_breaker_pct": (2, 10),
    "trailing_stop_pct": (3, 6, 15),
    "loss_cut_pct": (3, 8),
    "earnings_trust_days": (45,),
    "drift_pct": (5, 20),
}
WEIGHTS = """
import random
REBALANCE = "{period}"

def weights(market, book):
    lot = random.Random(f"{seed} {{market.day}}")
    if book.shares and lot.random() < 0.3:
        return None
    parts = {{symbol: lot.random() for symbol in lot.sample(market.symbols, lot.randint(0, 5))}}
    total = sum(parts.values()) * lot.choice((1, 1, 1.5))
    return {{symbol: part / total for symbol, part in parts.items()}}
"""


def rough_market(lot, calendar):
    """Prices that trend and leap, miss days, split and pay. A spins off KID, B is taken over, and D is renamed."""
    first = date(2023, 6, 1) + timedelta(lot.randrange(500))
    days = [calendar.shift(first, count + 1).day for count in range(WARM_UP_DAYS + DAYS)]
    traded, actions, rows = days[WARM_UP_DAYS + 1 :], [], {}
    for symbol in (*SYMBOLS, calendar.market.benchmark):
        splits = {day: lot.choice(("1.1", "1.5", "2", "0.5")) for day in lot.sample(traded, lot.choice((0, 0, 1, 2)))}
        actions += [Split(symbol, day, Decimal(ratio)) for day, ratio in splits.items()]
        actions += [Dividend(symbol, day, Decimal("0.21")) for day in lot.sample(traded, 2)]
        price, rows[symbol] = lot.uniform(6, 300), {}
        missed = lot.sample(traded, lot.choice((0, 1, 3))) if calendar.market is STOCKS else ()  # Coins never halt.
        for day in days:
            opening = price * lot.lognormvariate(0, 0.06 if lot.random() < 0.05 else 0.005) / float(splits.get(day, 1))
            price = opening * lot.lognormvariate(0.003, 0.015)
            low, high = sorted((opening, price))
            if day not in missed:
                rows[symbol][day] = [opening, high * lot.uniform(1, 1.02), low * lot.uniform(0.98, 1), price]
    spun, taken, renamed = lot.sample(traded, 3)
    rows["KID"] = {day: [8, 8.1, 7.9, 8] for day in days if day >= spun}
    rows["A"] = {day: [price * (0.9 if day >= spun else 1) for price in bar] for day, bar in rows["A"].items()}
    rows["NEW"] = {day: bar for day, bar in rows["D"].items() if day >= renamed} or {days[-1]: [9, 9, 9, 9]}
    for symbol, end in (("B", taken), ("D", renamed)):
        rows[symbol] = {day: bar for day, bar in rows[symbol].items() if day < end}
    actions += [
        Reorganization("A", spun, "spin_off", (("A", Decimal(1)), ("KID", Decimal("0.3")))),
        Reorganization("B", taken, "merger", (("C", Decimal("0.4")),), Decimal(3)),
        Reorganization("D", renamed, "rename", (("NEW", Decimal(1)),)),
    ]
    bars = {
        symbol: Bars(
            np.array([day.toordinal() for day in own]), *np.array([[*bar, 1e6] for bar in own.values()]).round(2).T
        )
        for symbol, own in rows.items()
    }
    sectors = {symbol: Instrument(symbol, symbol, lot.choice(("Energy", "Utilities")), "stock") for symbol in rows}
    reports = {
        symbol: [Earnings(symbol, day, "", None) for day in (lot.choice(traded), date(2030, 1, 2))] for symbol in rows
    }
    dataset = Dataset(bars, lot.choice((sectors, None)), lot.choice((reports, None)), tuple(in_order(actions)))
    return dataset, DateRange(days[WARM_UP_DAYS], days[-1])


def random_case(seed):
    lot = random.Random(seed)
    share_off = lot.choice((0, 0.3, 0.7, 1))
    settings = {
        f"limits.{name}": "off" if lot.random() < share_off else lot.choice(values) for name, values in LIMITS.items()
    }
    settings |= {"round_fills": lot.random() < 0.5, "limits.packet_age_min": lot.choice((240, 240, 60))}
    settings |= {"agents.position_pct": lot.choice((5, 20)), "agents.exit_move": lot.choice((0.3, 1.5))}
    settings |= {"agents.target_move": lot.choice((0.4, 2)), "agents.cooldown_days": lot.choice((0, 7))}
    kind = lot.choice(("debate", "debate", "scores", "weights", "weights"))
    if kind == "weights":
        period = lot.choice(("daily", "weekly", "monthly"))
        strategy = load_strategy("mine", WEIGHTS.format(seed=seed, period=period).encode())
    else:
        strategy = load_strategy(lot.choice(("trend", "reversal")))
        settings |= {"agents.provider": "none", "agents.holdings": 3} if kind == "scores" else {}
    profile = with_settings(PROFILES["crypto" if seed % 8 == 7 else "cautious"], settings)
    dataset, span = rough_market(lot, shared_calendar(profile.market.name))
    return dataset, span, profile, strategy, Decimal(lot.choice((3000, 100_000)))


def books_of(entries, calendar):
    events = [entry.event for entry in entries]
    fills = [each for each in events if isinstance(each, Filled)]
    return (
        [(calendar.day_of(f.executed_at), f.symbol, f.side, f.qty, f.price, f.fee, f.reason) for f in fills],
        [(each.day, each.cash, each.equity, each.benchmark_value) for each in events if isinstance(each, DayClosed)],
    )


def live(dataset, span, profile, strategy, cash, *, wakes_early=True):
    calendar, store = shared_calendar(profile.market.name), MemoryStore()
    clock = SimulatedClock(calendar.at(span.first))
    feed = RecordedFeed(dataset, clock, calendar, span.last, profile.costs)
    broker = LocalBroker(profile.name, feed, clock, calendar, cash=cash, costs=profile.costs)
    engine = Heuristic(profile.agents.position_pct)
    services = Services(lambda _: broker, lambda _: feed, lambda _: engine, strategy=lambda _: strategy)
    universe = universe_of(dataset, calendar)
    desk = Desk(Mode.REPLAY, profile, universe, store, clock, calendar, services, "backtest", reads_prose=False)
    store.write(CONTROL_PATH, b"STATUS: ACTIVE\n")
    for session in calendar.sessions(span.first, span.last):
        windows = desk.timetable.windows(session)
        for moment in (
            windows["premarket" if wakes_early else "open"].due,
            windows["open"].due,
            session.closes - LAST_MINUTE,
            windows["close"].due,
        ):
            clock.moment = max(moment, clock.moment)
            result = wake(desk)
            assert not result.problems and not result.failures
    return books_of(desk.ledger.recorded, calendar)


def simulated(dataset, span, profile, strategy, cash):
    test = Backtest(dataset, profile, span, cash=cash, strategy=strategy)
    test.trade()
    return books_of(test.account.ledger.recorded, test.market.calendar)


@pytest.mark.parametrize("first", range(0, SEEDS, 20))
def test_the_two_shells_agree_to_the_cent(first):
    reasons = set()
    for seed in range(first, first + 20):
        case = random_case(seed)
        fills, closes = live(*case)
        assert simulated(*case) == (fills, closes), f"seed {seed}"
        assert len(closes) == DAYS
        reasons |= {fill[-1] for fill in fills}
    assert reasons >= {"entry", "planned", "stop", "split"}


def test_a_strategy_sees_the_book_of_the_last_close_even_when_it_is_asked_at_the_open():
    calendar = shared_calendar(STOCKS.name)
    dataset, span = rough_market(random.Random(1), calendar)
    days = [session.day for session in calendar.sessions(span.first, span.last)]
    bars = dataset.bars["SPY"]
    split = bars.days >= days[5].toordinal()
    prices = [np.where(split, each / 2, each) for each in (bars.open, bars.high, bars.low, bars.close)]
    actions = (Split("A", days[5], Decimal(2)), Dividend("A", days[8], Decimal(1)))
    dataset = Dataset({"A": Bars(bars.days, *prices, bars.volume), "SPY": bars}, None, None, actions)

    def seen_in(shell):
        seen = {}

        def weights(market, book):
            seen[market.day] = book
            value = book.shares.get("A", 0) * market.close[-1, 0]
            assert np.isnan(value) or value == pytest.approx(book.weights.get("A", 0) * book.equity)
            return None if book.shares else {"A": 0.5}

        shell(dataset, span, PROFILES["portfolio"], strategy_of(weights), Decimal(100_000))
        return seen

    tested = seen_in(simulated)
    assert tested[days[5]].shares["A"] == 2 * tested[days[4]].shares["A"]
    assert seen_in(partial(live, wakes_early=False)) == tested


BROKEN_SHORTCUTS = {
    "a holding sleeps through its exits": (account, "exit_range", lambda *_: (0.0, inf)),
    "a sleeping stop is never raised": (SimulatedMarket, "highest", lambda *_: None),
    "a fixed stop sleeps when it could trail": (account, "FLOOR_MARGIN", Decimal(100)),
    "a sleeping holding is not valued": (account.SimulatedAccount, "_mark", lambda _: None),
    "days at rest pay no dividend": (SimulatedMarket, "action_days", lambda *_: set()),
    "days at rest pass a stop": (account.SimulatedAccount, "next_active_day", lambda self: self.market.index + 3),
    "a fill without an order has no costs": (local, "traded_at", lambda _, __, bar, ___: bar.open),
    "a scan overlooks the stop's rise": (
        SimulatedMarket,
        "next_breach",
        lambda *given, scan=SimulatedMarket.next_breach: scan(*given[:-1], 0),
    ),
}


@pytest.mark.parametrize("name", BROKEN_SHORTCUTS)
def test_a_broken_shortcut_is_noticed(monkeypatch, name):
    """A sound simulation equals the live shell, by the test above, and is far quicker to compare with."""

    def differs(case):
        sound = simulated(*case)
        with monkeypatch.context() as patch:
            patch.setattr(*BROKEN_SHORTCUTS[name])
            return simulated(*case) != sound

    assert any(differs(random_case(seed)) for seed in range(SEEDS))
