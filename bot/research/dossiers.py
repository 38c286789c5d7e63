"""Assembles one symbol's evidence into sources. A feed that fails is "unavailable", and the others go on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import cache, cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from bot.core.briefing import Dossier
from bot.core.calendar import DAY, Calendar
from bot.core.company import Filings
from bot.core.errors import Unavailable
from bot.core.events import Thesis
from bot.core.evidence import MAX_PROSE_CHARS, Link, Source, SourceKind
from bot.core.market import MOST_HEADLINES_FETCHED, USD, Market
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.core.text import shorten
from bot.core.tools import Evidence, Wanted
from bot.research import company_figures as company
from bot.research import price_figures as prices
from bot.research.news import ranked
from bot.research.setting import Peers, benchmark_figures

if TYPE_CHECKING:
    from bot.research.screen import Screen

MAX_HEADLINES, FEW_HEADLINES = 20, 3
MAX_REPORTS, MAX_INSIDER_TRADES = 10, 5
# The kinds of source that each analyst reads. The first is the one that the analyst is named after.
READ_BY: dict[SourceKind, tuple[SourceKind, ...]] = {
    "market": ("market", "setting", "strategy"),
    "fundamentals": ("fundamentals", "events"),
    "news": ("news",),
    "social": ("social",),
}
# These differ between profiles, so they are added to a dossier afterwards and never taken from another profile's.
PROFILES_OWN: tuple[SourceKind, ...] = ("strategy", "holding")


@cache
def kinds_for(*analysts: SourceKind, full: bool = True) -> tuple[SourceKind, ...]:
    """Prices are always fetched, since every level in a plan is computed from them."""
    read = [kinds if full else kinds[:1] for name, kinds in READ_BY.items() if name == "market" or name in analysts]
    return tuple(kind for kinds in read for kind in kinds if kind not in PROFILES_OWN)


class Content(Struct, frozen=True):
    """The figures, notes and links from which a source is made."""

    origin: str
    as_of: date
    figures: dict[str, float]
    links: list[Link] = []
    notes: list[str] = []


class EvidenceFetcher(Struct, frozen=True, dict=True):
    """Fetches the evidence on any symbol, as it is known at one moment."""

    feed: Feed
    screen: Screen
    universe: Universe
    market: Market
    today: date
    now: datetime
    from_mcp: Mapping[Wanted, Evidence] = {}  # The evidence that an MCP server gave. The rest comes from the feed.
    full: bool = True  # False in a backtest by the heuristic, which reads only a few figures.

    def dossier(self, symbol: str, analysts: Sequence[SourceKind]) -> Dossier:
        sources, missing, kinds = {}, {}, kinds_for(*analysts, full=self.full)
        if "setting" in kinds and (symbol, "setting") not in self.from_mcp:
            self.feed.prefetch_yields()
        # The market setting is fetched last, so that the slow request to the Treasury runs while the others are
        # fetched.
        for kind in sorted(kinds, key=lambda kind: kind == "setting"):
            try:
                sources[kind] = self.source(symbol, kind)
            except Unavailable as error:
                missing[kind] = str(error)[:300]
        return Dossier(
            symbol=symbol,
            name=self._name(symbol),
            sector=self._sector(symbol),
            qty_step=self.market.qty_step,
            sources=[sources[kind] for kind in kinds if kind in sources],
            missing=missing,
        )

    def source(self, symbol: str, kind: SourceKind) -> Source:
        answer = self.from_mcp.get((symbol, kind))
        content = _from_mcp(answer) if answer else _FETCHERS[kind](self, symbol)
        # The earnings date comes from this desk's calendar, even if an MCP server gave the prices.
        record = self.universe.next_earnings(symbol, self.today) if kind == "market" else None
        if record and record.day >= self.today:
            content.figures["days_to_earnings"] = (record.day - self.today).days
        return self._source(symbol, kind, content)

    def with_holding(self, dossier: Dossier, opened: date, cost: Decimal, thesis: Thesis | None) -> Dossier:
        """The dossier of a holding, with why it was bought and what has happened since."""
        if not (market := dossier.source("market")):
            return dossier
        figures: dict[str, float] = {"days_held": (self.today - opened).days}
        notes = [f"The desk holds it, since {opened}. This is its review: keep it, add to it or sell it."]
        if thesis:
            said = {"Bought because": thesis.text, "Against it then": thesis.counterargument}
            said["To be given up if"] = thesis.invalidation
            notes += [shorten(f"{title}: {text}", MAX_PROSE_CHARS) for title, text in said.items() if text]
        else:
            notes.append("No reason for buying it is on record.")
        try:
            closes = self._closes(dossier.symbol)
        except Unavailable as error:
            notes.append(_unavailable("What has happened since", error))
        else:
            figures |= self._since_entry(closes, market.figures, opened, float(cost), thesis)
            if closes.restated_after(opened):
                notes.append("It has split or spun off a company since, so prices from then do not compare.")
        source = self._source(dossier.symbol, "holding", Content("ledger", self.today, figures, notes=notes))
        return dossier.model_copy(update={"sources": [*dossier.sources, source]})

    def _since_entry(
        self, closes: prices.Closes, market: Mapping[str, float], opened: date, cost: float, thesis: Thesis | None
    ) -> dict[str, float]:
        figures: dict[str, float] = {}
        if closes.restated_after(opened):
            # The ledger's cost may not reflect a split yet, so the first day's close, which does, stands in for it.
            cost = closes.on(opened) or market["close"]
        else:
            figures["entry_price"] = round(cost, 4)
            if thesis:
                figures |= {"exit_level_price": float(thesis.exit_level), "target_price": float(thesis.target)}
        price = market.get("latest_price", market["close"])
        seen = [price, *closes.since(opened)]
        for name, value in (("return", price), ("best", max(seen)), ("worst", min(seen))):
            figures[f"{name}_since_entry_pct"] = prices.change_pct(value, cost) if cost > 0 else 0
        with suppress(Unavailable):
            theirs = self._benchmark
            if then := self._closes(self.market.benchmark).on(opened):
                figures["benchmark_since_entry_pct"] = prices.change_pct(
                    theirs.get("latest_price", theirs["close"]), then
                )
        return figures

    def _source(self, symbol: str, kind: SourceKind, content: Content) -> Source:
        return Source(
            id=f"{symbol}:{kind}",
            symbol=symbol,
            kind=kind,
            origin=content.origin,
            as_of=content.as_of,
            fetched_at=self.now,
            figures=content.figures,
            links=content.links,
            notes=content.notes,
        )

    def _market(self, symbol: str) -> Content:
        as_of, figures = self.screen.figures(symbol, self.today)
        if not figures:
            raise Unavailable(f"there is no price for {as_of}")
        if "return_50d_pct" not in figures or not figures["atr_14"]:
            raise Unavailable("there are fewer than 51 days of prices, or they do not move")
        return self._with_recent(symbol, as_of, figures) if self.full else Content(self.feed.name, as_of, {**figures})

    def _with_recent(self, symbol: str, as_of: date, figures: Mapping[str, float]) -> Content:
        closes = self._closes(symbol)
        latest, note = self._latest(symbol, as_of, figures["close"], closes)
        path = " ".join(f"{point:g}" for point in prices.weekly_path(closes))
        notes = [note, f"Weekly closes, oldest first, as an index from 100: {path}."]
        notes += [f"Its prices are in {self.market.currency}, not in dollars."] * (self.market.currency != USD)
        together = {**latest, "close": figures["close"], **prices.recent_figures(closes), **figures}
        return Content(self.feed.name, as_of, together, notes=notes)

    def _latest(self, symbol: str, as_of: date, close: float, closes: prices.Closes) -> tuple[dict[str, float], str]:
        try:
            trade = self.feed.latest_trade(symbol)
        except Unavailable as error:
            return {}, _unavailable("The latest trade", error)
        session = self._calendar.session(as_of)
        at = trade.at.astimezone(self._calendar.zone) if trade and session and trade.at >= session.closes else None
        # A trade from before today's split would read as a crash or a leap.
        if not trade or not at or closes.restated_after(at.date()):
            return {}, "No trade since that close is known."
        if self.today in closes.spin_offs:
            return {"latest_price": float(trade.price)}, "It spins off a company today, which lowers its price."
        figures = {"latest_price": float(trade.price), "change_today_pct": prices.change_pct(float(trade.price), close)}
        if trade.open and at.date() == self.today:
            figures["gap_pct"] = prices.change_pct(float(trade.open), close)
        return figures, f"The latest trade was on {at:%Y-%m-%d at %H:%M %Z}. Other figures end at the last close."

    def _setting(self, symbol: str) -> Content:
        as_of, own = self.screen.figures(symbol, self.today)
        figures, notes = self._surroundings
        sector, remark = self._peers.against_sector(symbol, self._sector(symbol), own.get("return_20d_pct"))
        origin = f"{self.feed.name}, US Treasury" if "yield_10y_pct" in figures else self.feed.name
        return Content(origin, as_of, figures | sector, notes=notes + remark)

    @cached_property
    def _surroundings(self) -> tuple[dict[str, float], list[str]]:
        """Returns the figures on the wider market that are the same for every symbol."""
        try:
            figures, notes = benchmark_figures(self._benchmark), [f"The benchmark is {self.market.benchmark}."]
        except Unavailable as error:
            figures, notes = {}, [_unavailable("The benchmark", error)]
        breadth, remark = self._peers.breadth()
        try:
            return figures | breadth | self.feed.yields().figures, notes + remark
        except Unavailable as error:
            return figures | breadth, [*notes, *remark, _unavailable("The Treasury's yield curve", error)]

    @cached_property
    def _benchmark(self) -> dict[str, float]:
        as_of, figures = self.screen.figures(self.market.benchmark, self.today)
        if not figures:
            raise Unavailable(f"there is no price for {as_of}")
        return self._with_recent(self.market.benchmark, as_of, figures).figures

    @cached_property
    def _peers(self) -> Peers:
        instruments = self.universe.instruments
        return Peers({symbol: self.screen.figures(symbol, self.today)[1] for symbol in instruments}, instruments)

    def _fundamentals(self, symbol: str) -> Content:
        accounts = self.feed.fundamentals(symbol)
        if not self.full:
            return Content(accounts.origin, accounts.filed, company.plausible(accounts.ratios))
        value, notes = {}, []
        try:
            close = self._closes(symbol).close.item(-1)
            actions = self.feed.actions([symbol], accounts.shares_day, self.today) if accounts.shares else ()
        except Unavailable as error:
            notes.append(_unavailable("The valuation", error))
        else:
            value = company.valuation(symbol, accounts, close, self.today, actions, self.universe)
            if self.universe.adjusted_for.get(symbol, ()) is None:
                notes.append("The valuation is unavailable: the prices at which it traded are unknown.")
            elif not value:
                notes.append("The valuation is unavailable: the filings do not count the shares that are listed.")
            elif accounts.profit is not None and accounts.profit <= 0:
                notes.append("It made a loss over twelve months, so it has no earnings multiple.")
        figures, trend = company.figures_and_notes(accounts, value)
        return Content(accounts.origin, accounts.filed, figures, notes=trend + notes)

    def _events(self, symbol: str) -> Content:
        results = self.universe.recent_earnings(symbol, self.today)
        try:
            filings = self.feed.filings(symbol)
        except Unavailable as error:
            if not results:
                raise
            notes = [_unavailable("The list of filings", error)]
            return Content(self.feed.name, self.today - DAY, self._reaction(symbol, results), notes=notes)
        results += filings.results_days()
        figures = self._reaction(symbol, results)
        if filings.insiders_from < self.today - DAY:
            figures |= company.insider_figures(filings.insider_trades)
            note = f"Insiders' trades are those on the market that were filed since {filings.insiders_from}."
        else:
            note = "Insiders' trades are unavailable: their forms were not read."
        return Content(filings.origin, self.today - DAY, figures, _filing_links(filings), [note])

    def _reaction(self, symbol: str, results: list[date]) -> dict[str, float]:
        if not results:
            return {}
        figures: dict[str, float] = {"days_since_earnings": (self.today - max(results)).days}
        with suppress(Unavailable):
            figures |= prices.reaction_figures(self._closes(symbol), max(results))
        return figures

    def _news(self, symbol: str) -> Content:
        headlines = self.feed.headlines(symbol)
        if not headlines:
            raise Unavailable("there were no headlines in the last week")
        count = "headlines_at_least" if len(headlines) == MOST_HEADLINES_FETCHED else "headlines"
        figures: dict[str, float] = {count: len(headlines)}
        kept = headlines[:FEW_HEADLINES]
        if self.full:
            own, mentions = ranked(headlines, symbol, self._name(symbol))
            kept, figures["own_stories"] = [*own, *mentions][:MAX_HEADLINES], len(own)
        links = [_link(item.day, item.text, item.publisher, item.url) for item in kept]
        return Content(self.feed.name, headlines[0].day, figures, links)

    def _social(self, symbol: str) -> Content:
        reading = self.feed.sentiment(symbol)
        return Content(reading.origin, reading.as_of, reading.figures)

    def _closes(self, symbol: str) -> prices.Closes:
        if symbol not in self._kept_closes:
            self._kept_closes.update(prices.closes_before(self.feed, [symbol], self.today))
        if symbol not in self._kept_closes:
            raise Unavailable(f"there are no prices for {symbol}")
        return self._kept_closes[symbol]

    @cached_property
    def _calendar(self) -> Calendar:
        return Calendar(self.market)

    @cached_property
    def _kept_closes(self) -> dict[str, prices.Closes]:
        return {}

    def _name(self, symbol: str) -> str:
        """Returns the company's name in instruments.csv, or else the one that it files under."""
        instrument = self.universe.instruments.get(symbol)
        name = instrument.name if instrument else symbol
        if name == symbol and self.full:
            with suppress(Unavailable):
                return self.feed.filings(symbol).name[:200]
        return name

    def _sector(self, symbol: str) -> str | None:
        instrument = self.universe.instruments.get(symbol)
        return instrument.sector if instrument else None


_FETCHERS: dict[SourceKind, Callable[[EvidenceFetcher, str], Content]] = {
    "market": EvidenceFetcher._market,
    "setting": EvidenceFetcher._setting,
    "fundamentals": EvidenceFetcher._fundamentals,
    "events": EvidenceFetcher._events,
    "news": EvidenceFetcher._news,
    "social": EvidenceFetcher._social,
}


def _from_mcp(answer: Evidence) -> Content:
    if not (source := answer.source):
        raise Unavailable(answer.unavailable or "the MCP server gave no reason")
    figures = {name: value for name, value in source.figures.items() if name != "days_to_earnings"}
    return Content(source.origin, source.as_of, figures, source.links, source.notes)


def _filing_links(filings: Filings) -> list[Link]:
    """Links to the newest 8-Ks, and then to the most telling insiders' trades: purchases first, largest first."""
    reports = [(each, text) for each in reversed(filings.reports) if (text := company.report_text(each))]
    trades = sorted(filings.insider_trades, key=lambda trade: (trade.side != "buy", -trade.value_usd))
    return [
        *(_link(each.filed, text, "Form 8-K", each.url) for each, text in reports[:MAX_REPORTS]),
        *(_link(each.filed, company.trade_text(each), "Form 4", each.url) for each in trades[:MAX_INSIDER_TRADES]),
    ]


def _link(day: date, text: str, publisher: str, url: str) -> Link:
    return Link(day=day, headline=text[:300], publisher=publisher[:100], url=url[:500])


def _unavailable(what: str, error: Unavailable) -> str:
    return f"{what} is unavailable: {str(error)[:300]}."
