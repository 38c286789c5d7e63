"""Fetches one symbol's evidence. A feed that fails is "unavailable", and the others go on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from bot.core.briefing import Dossier
from bot.core.errors import Unavailable
from bot.core.evidence import Link, Source, SourceKind
from bot.core.market import Market
from bot.core.policy import Universe
from bot.core.ports import Feed
from bot.core.tools import Evidence, Wanted

if TYPE_CHECKING:
    from bot.research.screen import Screen

MAX_HEADLINES = 8


class EvidenceFetcher(Struct, frozen=True):
    """Where evidence comes from, at one moment."""

    feed: Feed
    charts: Screen
    universe: Universe
    market: Market
    today: date
    now: datetime
    served: Mapping[Wanted, Evidence] = {}  # By an MCP server. The feed is asked for the rest.

    def dossier(self, symbol: str, kinds: Sequence[SourceKind]) -> Dossier:
        """Prices are always fetched, since every level in a plan is computed from them."""
        sources, missing = [], {}
        for kind in _FETCHERS:
            if kind != "market" and kind not in kinds:
                continue
            try:
                sources.append(self.source(symbol, kind))
            except Unavailable as error:
                missing[kind] = str(error)[:300]
        instrument = self.universe.instruments.get(symbol)
        return Dossier(
            symbol=symbol,
            name=instrument.name if instrument else symbol,
            sector=instrument.sector if instrument else None,
            qty_step=self.market.qty_step,
            sources=sources,
            missing=missing,
        )

    def source(self, symbol: str, kind: SourceKind) -> Source:
        answer = self.served.get((symbol, kind))
        origin, as_of, figures, links = _served(answer) if answer else _FETCHERS[kind](self, symbol)
        # The date is this desk's own, whoever served the prices.
        record = self.universe.next_earnings(symbol, self.today) if kind == "market" else None
        if record and record.day >= self.today:
            figures["days_to_earnings"] = (record.day - self.today).days
        return Source(
            id=f"{symbol}:{kind}",
            symbol=symbol,
            kind=kind,
            origin=origin,
            as_of=as_of,
            fetched_at=self.now,
            figures=figures,
            links=links,
        )


Fetched = tuple[str, date, dict[str, float], list[Link]]
Fetcher = Callable[[EvidenceFetcher, str], Fetched]


def _served(answer: Evidence) -> Fetched:
    if not (source := answer.source):
        raise Unavailable(answer.unavailable or "the MCP server gave no reason")
    figures = {name: value for name, value in source.figures.items() if name != "days_to_earnings"}
    return source.origin, source.as_of, figures, source.links


def _market(library: EvidenceFetcher, symbol: str) -> Fetched:
    as_of, figures = library.charts.figures(symbol, library.today)
    if not figures:
        raise Unavailable(f"there is no price for {as_of}")
    if "return_50d_pct" not in figures or not figures["atr_14"]:
        raise Unavailable("there are fewer than 51 days of prices, or they do not move")
    return library.feed.name, as_of, figures, []


def _fundamentals(library: EvidenceFetcher, symbol: str) -> Fetched:
    reading = library.feed.fundamentals(symbol)
    return reading.origin, reading.as_of, reading.figures, []


def _news(library: EvidenceFetcher, symbol: str) -> Fetched:
    headlines = library.feed.headlines(symbol)
    if not headlines:
        raise Unavailable("there were no headlines in the last week")
    links = [
        Link(day=item.day, headline=item.text[:300], publisher=item.publisher[:100], url=item.url[:500])
        for item in headlines[:MAX_HEADLINES]
    ]
    return library.feed.name, headlines[0].day, {"headlines": len(headlines)}, links


def _social(library: EvidenceFetcher, symbol: str) -> Fetched:
    reading = library.feed.sentiment(symbol)
    return reading.origin, reading.as_of, reading.figures, []


_FETCHERS: dict[SourceKind, Fetcher] = {
    "market": _market,
    "fundamentals": _fundamentals,
    "news": _news,
    "social": _social,
}
