"""Why a symbol was bought, sold or left alone, from the ledger alone. It answers `/why`, and informs a QUERY."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import islice

from bot.analytics.ownership import divide
from bot.core import events as e
from bot.core.calendar import Calendar
from bot.core.evidence import MAX_PROSE_CHARS
from bot.core.market import Instrument
from bot.core.money import plain
from bot.core.policy import Profile
from bot.core.switch import control_in_force
from bot.core.text import percent, priced, shorten
from bot.ledger.book import Book
from bot.ledger.history import History
from bot.reports.rebalances import latest_weights, share, strategy_held
from bot.reports.refusals import why_stopped
from bot.reports.timeline import STOPS_OFF, Item, timeline
from bot.reports.trades import TradeBook

MOST_ITEMS, MOST_SYMBOLS, LONGEST_RECORD = 6, 3, MAX_PROSE_CHARS


def short_day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def holding_words(trades: TradeBook, symbol: str) -> str:
    sentences = []
    for part in trades.parts(symbol):
        gain = "" if part.gain_pct is None else f" ({percent(part.gain_pct)})"
        sentences.append(f"{plain(part.qty)} at {priced(part.price)}{gain}.")
        if part.is_owners:
            sentences.append("They are yours, and left alone.")
        elif sale := trades.sale_words(symbol):
            sentences.append(f"On a fall, sold at {sale}.")
    return " ".join(sentences)


class Explainer:
    """Answers the owner's questions from one profile's whole ledger."""

    def __init__(self, history: History, book: Book, calendar: Calendar, profile: Profile) -> None:
        self._history, self._book, self._calendar, self._profile = history, book, calendar, profile

    @cached_property
    def _entries(self) -> list[e.Entry]:
        return list(self._history.whole().entries())

    @cached_property
    def _trades(self) -> TradeBook:
        """The profile's trades. For speed, closes from before the oldest holding are skipped: only charts need them."""
        since = min((holding.opened for holding in self._book.holdings.values()), default=date.max)
        entries = (each for each in self._entries if type(each.event) is not e.DayClosed or each.event.day >= since)
        switch = control_in_force(self._history.store, self._profile.name).switch
        return TradeBook(entries, self._calendar, self._profile.limits, switch)

    @cached_property
    def _items(self) -> list[tuple[date, Item]]:
        return self._items_of(divide(self._entries).account)

    def _items_of(self, entries: Sequence[e.Entry]) -> list[tuple[date, Item]]:
        days = timeline(entries, self._calendar, self._profile.name)
        return [(day.day, item) for day in days for item in day.symbol_items]

    @cached_property
    def _findings(self) -> dict[str, tuple[date, e.Finding]]:
        """The latest research finding on each symbol, with its day."""
        researched = (entry.event for entry in self._entries if type(entry.event) is e.Researched)
        return {finding.symbol: (event.day, finding) for event in researched for finding in event.findings}

    def on_symbol(self, symbol: str) -> list[tuple[str, str]]:
        """Labels and texts, the newest first: the holding, then what has happened since it was last opened."""
        trade = self._trades.latest.get(symbol)
        names, since = (trade.symbols, trade.opened) if trade else ([symbol], date.min)
        items = [(day, item) for day, item in self._items if item.symbol in names and day >= since]
        # When there are too many items, buys and sales are kept ahead of dividends and other notes.
        kept = sorted(items, key=lambda each: each[1].kind in ("bought", "sold"))[-MOST_ITEMS:]
        told = [(day, _words(item)) for day, item in items if (day, item) in kept]
        day, finding = self._findings.get(symbol, (date.min, None))
        if finding and not any(on == day and item.kind == "bought" for on, item in items):
            told.insert(0, (day, _finding_words(finding)))
        held = [("Held", holding_words(self._trades, symbol))] if symbol in self._trades.book.holdings else []
        held += [("Stop", STOPS_OFF)] if held and not self._book.has_stops else []
        if (name := strategy_held(self._book)) and (decided := latest_weights(self._entries, self._book)):
            weight = (decided.weights or {}).get(symbol, 0)
            if weight or held or told:
                wants = f"asked for {share(weight)} of equity" if weight else "gave it no weight"
                held.append(("Wanted", f"On {short_day(decided.day)}, {name} {wants}."))
        return held + [(short_day(day), text) for day, text in sorted(told, key=lambda each: each[0])[::-1]]

    def on_question(self, question: str, instruments: Mapping[str, Instrument]) -> str:
        """The history of the symbols or companies that the question names, or else the latest trades."""
        words = re.findall(r"\w+(?:[.-]\w+)?", question)
        # In lower case, a ticker of one or two letters is more likely an ordinary word.
        said = {word.upper() if len(word) > 2 else word for word in words}
        names = {symbol: each.name.upper().partition(" ")[0] for symbol, each in instruments.items()}
        known = dict.fromkeys([*self._book.holdings, *self._book.researched_on, *instruments])
        # An unknown ticker may be one that was traded long ago.
        if any(word.isupper() and word not in known for word in words):
            known |= dict.fromkeys(self._trades.latest)
        symbols = [each for each in known if each in said or names.get(each) in said][:MOST_SYMBOLS]
        parts = []
        for symbol in symbols:
            lines = " ".join(f"{label}: {text}" for label, text in self.on_symbol(symbol))
            parts.append(f"{symbol}. {lines}" if lines else f"{symbol} has never been researched or traded.")
        if not symbols:
            parts = [f"{short_day(day)}: {item.title}" for day, item in islice(self._latest_trades(), MOST_ITEMS)]
        return " ".join(shorten(part, LONGEST_RECORD // len(parts) - 1) for part in parts)

    def _latest_trades(self) -> Iterator[tuple[date, Item]]:
        for month in reversed(self._history.months()):
            items = self._items_of(self._history.month(month))
            yield from ((day, item) for day, item in reversed(items) if item.kind in ("bought", "sold"))


def _words(item: Item) -> str:
    # A buy's exit levels are left out, since they may have moved after the buy.
    details = [each for each in item.details if item.kind != "bought" or each[0] not in ("Will be sold", "Plan")]
    if item.kind == "refused":
        details = [(why_stopped(code), text) for code, text in details]
    return " ".join([item.title, *(f"{label}: {text}" for label, text in details)])


def _finding_words(finding: e.Finding) -> str:
    if finding.confidence is None:
        return "The research gave no ruling."
    stopped = f" {why_stopped(finding.stopped_by)}." if finding.stopped_by else ""
    return f"Researched, and rated {finding.rating} with {finding.confidence:.0%} confidence.{stopped}"
