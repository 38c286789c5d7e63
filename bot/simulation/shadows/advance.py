"""Advances a profile's stored record of skill to the ledger's last close, with the same result in one step or many.

A profile that debates is measured against shadow books, which are simulated rival accounts. A portfolio is measured by
its timing, and its shadow books stay in cash meanwhile.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import partial
from itertools import pairwise
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.feeds.recorded import LAST_MINUTE
from bot.adapters.files.dataset import Dataset
from bot.analytics.audit import publish
from bot.analytics.shadow_record import (
    HORIZON_DAYS,
    PLACES,
    TIMING_VERSION,
    VERSION,
    BooksHead,
    ShadowDay,
    ShadowFiles,
    TimingRecord,
    Year,
)
from bot.analytics.timing import SUMS, WARM_UP_DAYS, timing_leads
from bot.core.actions import Returns, actions_with_successors, successors
from bot.core.calendar import DAY
from bot.core.errors import Unavailable
from bot.core.events import DayClosed, Entry
from bot.core.market import Bars
from bot.core.switch import written_control
from bot.ledger import chain
from bot.ledger.history import Replayed, collector_paused
from bot.reports.scoreboard import Scoreboard, build_scoreboard
from bot.research.screen import Screen
from bot.routines.desk import Desk
from bot.routines.earnings import trusted_universe
from bot.simulation.account import ACTIVE, SavedAccount, SimulatedAccount
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange, SimulatedMarket
from bot.simulation.shadows.copying import copy_trades, sell_orphans
from bot.simulation.shadows.ideas import day_returns, leads
from bot.simulation.shadows.outcomes import forward_returns
from bot.simulation.shadows.picker import SavedBook, compacted, restored
from bot.simulation.shadows.signals import AgentsDay, agents_days

PICKERS = 200
# A job's time is limited, so books that are far behind catch up over several reviews.
MOST_DAYS_A_REVIEW = 250


class Books(BooksHead):
    """The saved state of all the shadow books, as stored in books.json."""

    cash: Decimal  # What each book started with.
    replay: SavedBook
    heuristic: SavedAccount
    pickers: list[SavedBook]


def work_out(
    desk: Desk,
    entries: Sequence[Entry],
    pickers: int = PICKERS,
    most_days: int = MOST_DAYS_A_REVIEW,
    on_day: Callable[[], object] = lambda: None,
) -> Callable[[], None]:
    """Computes the new record without writing, so it needs no lease. Returns the function that saves the record.

    `entries` are the whole ledger. `pickers` counts only when the books are new.
    """
    files, days = ShadowFiles(desk.store, desk.profile.name), agents_days(entries, desk.calendar)
    if days and days[-1].is_portfolio:
        timing = _advance_timing(desk, files.timing(), days)
        return lambda: files.save_timing(timing) if timing else None
    saved, opening = files.books(Books), desk.ledger.book.opening
    done = sum(each.day <= saved.day for each in days) if saved else 0
    if not opening or done == len(days):
        return lambda: None
    cash = saved.cash if saved else opening.equity or STARTING_CASH
    starts = [saved.replay, *saved.pickers] if saved else [SavedBook(cash, cash) for _ in range(pickers + 1)]
    heuristic, news = saved.heuristic if saved else None, Year(VERSION, [], [])
    before = heuristic.book.peaks[-1][1] if heuristic else cash
    if idle := max((count for count, each in enumerate(days[done:], 1) if each.is_portfolio), default=0):
        starts, heuristic = [SavedBook(each.equity, each.equity) for each in starts], None
        band = _band([each.equity for each in starts[1:]], cash)
        news.days += [ShadowDay(each.day, 0, 0, 0, 0, 0, 0, band) for each in days[done : done + idle]]
        days[: done + idle] = [AgentsDay(each.day) for each in days[: done + idle]]
        done += idle
    del days[done + most_days :]
    recent = days[max(done - HORIZON_DAYS, 0) :]
    listed = sorted(desk.universe.instruments)
    followed = {*listed, *(symbol for day in recent for symbol in day.researched)}
    held = set(heuristic.book.holdings if heuristic else ()).union(*(each.lots for each in starts))
    span = DateRange(days[done - 1].day + DAY if done else days[0].day, days[-1].day)
    market = SimulatedMarket(_prices(desk, followed | held, days[done:]), desk.calendar, span, desk.profile.costs)
    heuristic, equity = _run_heuristic(desk, market, heuristic, before)
    returns, places = Returns(market, followed, [each.day for each in recent]), {d.day: n for n, d in enumerate(days)}
    news.outcomes += forward_returns(market, listed, recent)
    with collector_paused():
        accounts = _accounts(desk, market, starts)
        for session in market.days():
            index = places.get(session.day)
            _trade(accounts, None if index is None else days[index])
            if index is not None:
                after = equity.get(session.day, before)
                moves = day_returns(returns, listed, days[index - 1].day if index else None, session.day)
                closed = _close(accounts, cash, float(after / before) - 1, fmean(moves.values() or [0]))
                strategy, roles = leads(returns, listed, days[: index + 1])
                news.days.append(replace(closed, strategy=strategy, roles=roles))
                before = after
                on_day()
        replay, *others = map(compacted, accounts)
    totals = [round(float(each.equity / cash - 1) * 100, 4) for each in others]
    state = Books(VERSION, days[0].day, days[-1].day, totals, cash, replay, heuristic, others)
    return lambda: files.save(saved, state, news)


def _advance_timing(desk: Desk, saved: TimingRecord | None, days: list[AgentsDay]) -> TimingRecord | None:
    """Extends the timing record, or returns None if no day is new. A weight earns open to open, once it is decided."""
    since = saved.day if saved else date.min
    # Only the latest period as a portfolio is judged, since the feed may lack prices for an earlier one.
    start = max((at + 1 for at, each in enumerate(days) if each.weights is None), default=0)
    if not (new := [each for each in days[start:] if each.day >= since])[1:]:
        return None
    sums = saved.sums if saved else {}
    symbols = sorted({*desk.universe.instruments, *sums}.union(*(each.weights or () for each in new)))
    _require_prices(desk, desk.feed.bars(symbols), new)
    warm_up = desk.calendar.sessions(max(since, desk.calendar.shift(new[0].day, -WARM_UP_DAYS).day), new[0].day - DAY)
    opens = [session.day for session in warm_up] + [each.day for each in new]
    returns = Returns(desk.feed, symbols, opens).over(symbols, list(pairwise(opens)), "open", "open")
    weights, judged = np.full(returns.shape, np.nan), len(new) - 1
    weights[-judged:] = [[(each.weights or {}).get(symbol, 0) for symbol in symbols] for each in new[:-1]]
    earlier = saved.leads if saved else []
    # A symbol that is new to the record had a weight of 0 on each day that has been judged.
    before = np.array([sums.get(symbol) or [len(earlier), *[0] * (SUMS - 1)] for symbol in symbols], dtype=float).T
    found, after = timing_leads(weights, returns, before)
    sums = dict(zip(symbols, after.T.tolist(), strict=True))
    return TimingRecord(TIMING_VERSION, opens[-1], earlier + found[-judged:].round(PLACES).tolist(), sums)


def _require_prices(desk: Desk, bars: Mapping[str, Bars], days: Sequence[AgentsDay]) -> date:
    """Raises Unavailable if any of `days` lacks prices. Returns the first day on which the universe has a price."""
    priced = {day for symbol in desk.universe.instruments if symbol in bars for day in bars[symbol].days.tolist()}
    if missing := next((each.day for each in days if each.day.toordinal() not in priced), None):
        raise Unavailable(f"the feed has no prices of the universe for {missing}")
    return date.fromordinal(min(priced))


def _prices(desk: Desk, symbols: Collection[str], days: Sequence[AgentsDay]) -> Dataset:
    bars = dict(desk.feed.bars(sorted({*symbols, desk.calendar.market.benchmark})))
    actions = actions_with_successors(desk.feed, sorted(bars), _require_prices(desk, bars, days), days[-1].day)
    if received := successors(actions) - bars.keys():
        bars.update(desk.feed.bars(sorted(received)))
    # Whether a date had been verified on a past day cannot be known now, so every record counts as verified.
    known = trusted_universe(desk).earnings
    earnings = known and {symbol: [replace(r, verified_at=None) for r in rows] for symbol, rows in known.items()}
    return Dataset(bars, desk.universe.instruments, earnings, tuple(actions), series=desk.universe.series)


def _run_heuristic(
    desk: Desk, market: SimulatedMarket, saved: SavedAccount | None, cash: Decimal
) -> tuple[SavedAccount, dict[date, Decimal]]:
    """Continues the heuristic's shadow book as a backtest. Returns its account, and its equity at each close."""
    profile = replace(desk.profile, agents=desk.profile.agents.model_copy(update={"provider": "heuristic"}))
    symbols = desk.universe.instruments
    # The strategy may ask for a longer history, for other symbols and for filings, which only the desk's feed has.
    market.screen = Screen(desk.feed, market.dataset.bars, desk.calendar, market.sessions[0].day)
    test = Backtest(market.dataset, profile, DateRange(), symbols, cash, None, desk.strategy, market, saved)
    test.trade()
    events = (entry.event for entry in test.account.ledger.recorded)
    return test.account.saved(), {event.day: event.equity for event in events if isinstance(event, DayClosed)}


def _accounts(desk: Desk, market: SimulatedMarket, starts: Sequence[SavedBook]) -> list[SimulatedAccount]:
    market.rewind()
    account = partial(SimulatedAccount, desk.profile, trusted_universe(desk), market, STARTING_CASH)
    blank, control = account(), replace(ACTIVE, resets=written_control(desk.store).resets)
    return [account(restored(each, blank), control) for each in starts]


def _trade(accounts: list[SimulatedAccount], today: AgentsDay | None) -> None:
    """Trades one day in each shadow book. Without `today`, the agents' decisions, only stops and exits are run."""
    replay, *pickers = accounts
    market = replay.market
    for account in accounts:
        account.sync_prices()
    market.move_to(market.session.opens)
    for account in accounts:
        account.open()
        if today:
            sell_orphans(account, today.held)
    if today:
        copy_trades(today.at_open, replay, pickers)
    market.move_to(market.session.closes - LAST_MINUTE)
    for account in accounts:
        account.last_minute()
    if today:
        copy_trades(today.at_close, replay, pickers)


def _close(accounts: list[SimulatedAccount], cash: Decimal, heuristic: float, equal_weight: float) -> ShadowDay:
    closes = [account.close() for account in accounts]
    for account in accounts:
        account.forget_history()
    changes = [float(each.equity / (each.equity - (each.change or 0))) - 1 for each in closes]
    exposures = [1 - float(each.cash / each.equity) for each in closes]
    return ShadowDay(
        day=closes[0].day,
        replay_return=round(changes[0], PLACES),
        replay_exposure=round(exposures[0], 4),
        pickers_return=round(fmean(changes[1:]), PLACES),
        pickers_exposure=round(fmean(exposures[1:]), 4),
        heuristic_return=round(heuristic, PLACES),
        equal_weight_return=round(equal_weight, PLACES),
        band=_band([each.equity for each in closes[1:]], cash),
    )


def _band(equities: Sequence[Decimal], cash: Decimal) -> tuple[float, float, float]:
    low, middle, high = np.percentile([float(each / cash) for each in equities], (5, 50, 95)).round(5).tolist()
    return low, middle, high


def score_backtest(
    test: Backtest, pickers: int, profiles: int, on_day: Callable[[], object] = lambda: None
) -> Scoreboard:
    desk, ledger, sectors = test.desk, test.desk.ledger, test.desk.universe.sectors()
    replayed = Replayed(ledger.book, chain.Head(chain.VERSION, ledger.seq, ledger.hash), ledger.months)
    entries = list(replayed.entries())
    save = work_out(desk, entries, pickers, len(test.sessions), on_day)
    save()
    publish(desk.store, desk.profile.name, entries, ledger.hash, sectors)
    return build_scoreboard(desk.store, desk.profile.name, replayed, sectors, profiles)
