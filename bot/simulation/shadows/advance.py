"""Brings the saved shadow books up to the ledger's last close. Any split of the days gives the same books."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from statistics import fmean

import numpy as np
from msgspec.structs import replace

from bot.adapters.brokers.local import STARTING_CASH
from bot.adapters.feeds.recorded import LAST_MINUTE
from bot.adapters.files.dataset import Dataset
from bot.analytics.audit import publish
from bot.analytics.shadow_record import HORIZON_DAYS, PLACES, VERSION, BooksHead, ShadowDay, ShadowFiles, Year
from bot.core.actions import actions_with_successors, successors
from bot.core.errors import Unavailable
from bot.core.events import Entry
from bot.core.switch import written_control
from bot.ledger import chain
from bot.ledger.history import Replayed
from bot.reports.scoreboard import Scoreboard, build_scoreboard
from bot.routines.desk import Desk
from bot.routines.earnings import trusted_universe
from bot.simulation.account import SavedAccount
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.shadows.book import SavedBook, ShadowBook
from bot.simulation.shadows.copying import copy_trades
from bot.simulation.shadows.heuristic import run_heuristic
from bot.simulation.shadows.ideas import leads
from bot.simulation.shadows.market import SharedMarket
from bot.simulation.shadows.outcomes import forward_returns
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
    """Writes nothing, and so needs no lease. Returns the function that saves the books.

    `entries` are the whole ledger. `pickers` counts only when the books are new.
    """
    files, days = ShadowFiles(desk.store, desk.profile.name), agents_days(entries, desk.calendar)
    saved, opening = files.books(Books), desk.ledger.book.opening
    done = sum(each.day <= saved.day for each in days) if saved else 0
    if not opening or done == len(days):
        return lambda: None
    del days[done + most_days :]
    span, cash = DateRange(days[done].day, days[-1].day), saved.cash if saved else opening.equity or STARTING_CASH
    dataset = _prices(desk, saved, days, done)
    last_close = saved.heuristic.book.last_close if saved else None
    heuristic, equity = run_heuristic(desk, dataset, saved.heuristic if saved else None, cash, span)
    market = SharedMarket(dataset, trusted_universe(desk), desk.profile.limits, desk.calendar, days[done].day)
    starts = [saved.replay, *saved.pickers] if saved else [SavedBook(cash, cash) for _ in range(pickers + 1)]
    books = [ShadowBook(each, market, market.clock.now()) for each in starts]
    control, news = written_control(desk.store), Year(VERSION, [], [])
    before = last_close.equity if last_close else cash
    for index, today in enumerate(days[done:], done):
        yesterday, after = days[index - 1].day if index else None, equity.get(today.day, before)
        _trade(today, yesterday, books, market, control.high_water_reset(desk.profile.name, today.day))
        strategy, roles = leads(market, days[: index + 1], yesterday)
        closed = _close(books, market, yesterday, cash, float(after / before) - 1)
        news.days.append(replace(closed, strategy=strategy, roles=roles))
        if index >= HORIZON_DAYS:
            outcomes = forward_returns(market.feed, market.symbols, days[index - HORIZON_DAYS], today.day)
            news.outcomes += [(today.day, each) for each in outcomes]
        before = after
        on_day()
    replay, *others = (book.saved() for book in books)
    returns = [round(float(each.equity / cash - 1) * 100, 4) for each in others]
    state = Books(VERSION, days[0].day, days[-1].day, returns, cash, replay, heuristic, others)
    return lambda: files.save(saved, state, news)


def _prices(desk: Desk, saved: Books | None, days: list[AgentsDay], done: int) -> Dataset:
    """For the universe, and for whatever is held or awaits its outcome, though it may have left the universe."""
    symbols = {*desk.universe.instruments, desk.calendar.market.benchmark}
    symbols.update(symbol for day in days[max(done - HORIZON_DAYS, 0) :] for symbol in day.researched)
    if saved:
        symbols.update(saved.heuristic.book.holdings, saved.replay.lots, *(each.lots for each in saved.pickers))
    bars = dict(desk.feed.bars(sorted(symbols)))
    priced = {
        ordinal for symbol in desk.universe.instruments if symbol in bars for ordinal in bars[symbol].days.tolist()
    }
    if missing := next((each.day for each in days[done:] if each.day.toordinal() not in priced), None):
        raise Unavailable(f"the feed has no prices of the universe for {missing}")
    actions = actions_with_successors(desk.feed, sorted(bars), date.fromordinal(min(priced)), days[-1].day)
    if received := successors(actions) - bars.keys():
        bars.update(desk.feed.bars(sorted(received)))
    # Whether a date had been verified on a past day cannot be known now, so every record counts as verified.
    known = trusted_universe(desk).earnings
    earnings = known and {symbol: [replace(r, verified_at=None) for r in rows] for symbol, rows in known.items()}
    return Dataset(bars, desk.universe.instruments, earnings, tuple(actions))


def _trade(
    today: AgentsDay, yesterday: date | None, books: list[ShadowBook], market: SharedMarket, reset: date | None
) -> None:
    session = market.calendar.session(today.day)
    assert session
    market.move_to(session.opens)
    actions = market.share_actions(yesterday or today.day)
    for book in books:
        book.wake(actions)
        book.sell_orphans(today.held)
    copy_trades(today.at_open, books[0], books[1:], market, reset)
    market.move_to(session.closes - LAST_MINUTE)
    for book in books:
        book.wake([])
    copy_trades(today.at_close, books[0], books[1:], market, reset)


def _close(
    books: list[ShadowBook], market: SharedMarket, yesterday: date | None, cash: Decimal, heuristic_return: float
) -> ShadowDay:
    (replay_return, replay_exposure), *pickers = (book.close() for book in books)
    low, middle, high = np.percentile([float(book.equity / cash) for book in books[1:]], (5, 50, 95)).round(5).tolist()
    return ShadowDay(
        day=market.today,
        replay_return=round(replay_return, PLACES),
        replay_exposure=round(replay_exposure, 4),
        pickers_return=round(fmean(change for change, _ in pickers), PLACES),
        pickers_exposure=round(fmean(exposure for _, exposure in pickers), 4),
        heuristic_return=round(heuristic_return, PLACES),
        equal_weight_return=round(fmean(market.growth(market.symbols, yesterday).values() or [1]) - 1, PLACES),
        band=(low, middle, high),
    )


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
