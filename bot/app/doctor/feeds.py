"""Checks that each source of market data answers from this host."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from bot.adapters.feeds.public import wants_stocktwits
from bot.adapters.secrets import secret
from bot.app.doctor.findings import TRY_AGAIN, Diagnosis, State, some
from bot.core.errors import Unavailable
from bot.core.market import CRYPTO
from bot.gateway.buy_facts import entry_quote
from bot.risk.buying import spread_breach
from bot.routines.desk import Desk

MAX_QUOTES = 50
_GOES_ON = "Research goes on without it."


def checks(desk: Desk) -> Iterator[Diagnosis]:
    desk.broker.identity()  # This verifies the keys and sets the clock from the broker, which the feed needs.
    instruments, feed = desk.universe.instruments, desk.feed
    if not instruments:
        return
    yield _prices(desk)
    if desk.calendar.market is CRYPTO:
        yield _spreads(desk)
        return
    symbol = next((name for name, each in instruments.items() if each.kind != "fund"), next(iter(instruments)))
    yield _answers("splits", partial(feed.actions, [symbol], desk.today(), desk.today()), "fail", TRY_AGAIN)
    if not desk.is_portfolio:
        yield from _evidence(desk, symbol)
    if desk.broker.seconds_to_close() is not None:
        yield _spreads(desk)


def _evidence(desk: Desk, symbol: str) -> Iterator[Diagnosis]:
    feed = desk.feed
    yield _answers("news", partial(feed.headlines, symbol), "warn", _GOES_ON)
    yield _answers("Treasury yields", feed.yields, "warn", _GOES_ON)
    optional: list[tuple[str, object, Callable[[str], object], str]] = [
        ("SEC EDGAR", secret("SEC_USER_AGENT"), feed.fundamentals, "SEC_USER_AGENT to your name and e-mail address"),
        ("Finnhub", secret("FINNHUB_API_KEY"), feed.earnings_date, "FINNHUB_API_KEY to a free key from finnhub.io"),
        ("StockTwits", wants_stocktwits(), feed.sentiment, "STOCKTWITS to `on`"),
    ]
    for name, is_on, read, setting in optional:
        if is_on:
            yield _answers(name, partial(read, symbol), "warn", _GOES_ON)
        else:
            yield Diagnosis(name, "off", f"Optional. To use it, set {setting}.")


def _answers(name: str, read: Callable[[], object], if_not: State, remedy: str) -> Diagnosis:
    try:
        read()
    except Unavailable as error:
        return Diagnosis(name, if_not, f"{error}.", remedy)
    return Diagnosis(name, "ok", "It answers.")


def _prices(desk: Desk) -> Diagnosis:
    symbols = desk.symbols
    missing = sorted(set(symbols) - desk.feed.bars(symbols).keys())
    if not missing:
        return Diagnosis("prices", "ok", f"All {len(symbols)} instruments have a history.")
    state: State = "fail" if len(missing) == len(symbols) else "warn"
    remedy = "Correct or remove the rows in policy/instruments.csv."
    return Diagnosis("prices", state, f"There are none for {some(missing)}.", remedy)


def _spreads(desk: Desk) -> Diagnosis:
    symbols, limits = desk.symbols[:MAX_QUOTES], desk.profile.limits
    wide = list(symbols)
    for symbol in symbols:
        with suppress(Unavailable):
            if (quote := entry_quote(desk.feed, symbol, limits)) and not spread_breach(quote.bid, quote.ask, limits):
                wide.remove(symbol)
    detail = f"{len(symbols) - len(wide)} of {len(symbols)} quotes are within {limits.spread_bps} bps now."
    if not wide:
        return Diagnosis("spreads", "ok", detail)
    remedy = "A refused buy is tried again at later wake-ups. Replace a symbol that is always too wide."
    return Diagnosis("spreads", "warn", f"{detail} Not {some(wide)}.", remedy)
