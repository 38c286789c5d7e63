"""Converts Yahoo's chart for one symbol to as-traded prices, in whole units of its currency (pounds, not pence).

Yahoo adjusts prices, dividends and volumes for every split up to the present. So a chart always runs to the present,
and is cached and replaced whole, which keeps it from mixing prices from before and after a later split.
"""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from bot.core.currencies import currency_of
from bot.core.market import Bar, Bars, CorporateAction, Dividend, Split
from bot.core.money import exact
from bot.core.splits import SPLIT_SIZED

VERSION = 1
# How long after the close Yahoo takes to put the closing auction's price in the day's row.
SETTLING = timedelta(minutes=15)
# If a stock priced in pence yields less than this in one dividend, Yahoo gave the dividend in pounds.
LEAST_YIELD = 0.0005
_SINGLE_PRECISION = 2e-7
_PRICES = ["Open", "High", "Low", "Close"]
Floats = NDArray[np.float64]


class Chart(Struct, frozen=True):
    v: int
    symbol: str
    name: str
    is_company: bool
    currency: str
    zone: str
    since: date  # The first day that the download asked for.
    fetched_at: datetime
    coming: date  # The first day whose session had not ended at `fetched_at`. It may be a holiday.
    table: bytes  # Six rows of float64 for the finished days: date ordinal, open, high, low, close and volume.
    splits: list[Split]
    dividends: list[Dividend]
    notes: list[str]

    def bars(self, since: date = date.min) -> Bars:
        days, *figures = np.frombuffer(self.table).reshape(6, -1)
        first = days.searchsorted(since.toordinal())
        return Bars(days[first:].astype(np.int64), *(each[first:].copy() for each in figures))

    @property
    def last_day(self) -> date:
        days = np.frombuffer(self.table).reshape(6, -1)[0]
        return date.fromordinal(int(days[-1])) if len(days) else date.min

    @property
    def actions(self) -> list[CorporateAction]:
        return [*self.splits, *self.dividends]


class Minutes(Struct, frozen=True):
    """A symbol's last trade, and the last few sessions' one-minute bars, keyed by their start times."""

    fetched_at: datetime
    price: Decimal
    traded_at: datetime
    bars: dict[datetime, Bar]


def read_chart(symbol: str, frame: Any, meta: Any, since: date, now: datetime) -> Chart:
    """Builds a Chart from yfinance's daily DataFrame and its metadata, and undoes Yahoo's split adjustments."""
    (currency, subunits), notes = currency_of(meta["currency"] or ""), list[str]()
    zone, period = meta["exchangeTimezoneName"], meta["currentTradingPeriod"]["regular"]
    session_day, has_ended = period["start"].date(), period["end"].to_pydatetime() + SETTLING <= now
    today = now.astimezone(ZoneInfo(zone)).date()
    coming = max(today, session_day + timedelta(days=1)) if has_ended else session_day
    listed = {name: frame[name][frame[name] > 0] for name in ("Stock Splits", "Dividends")}
    splits = [Split(symbol, at.date(), exact(float(ratio))) for at, ratio in listed["Stock Splits"].items()]
    days = np.array([at.toordinal() for at in frame.index], dtype=np.int64)
    prices, volume = frame[_PRICES].to_numpy(np.float64).T, frame["Volume"].to_numpy(np.float64)
    if not (is_priced := (prices > 0).all(axis=0)).all():
        if lacking := np.count_nonzero(~is_priced & (days < coming.toordinal()) & (volume > 0)):
            notes.append(f"{symbol}: days on which Yahoo lacks a price were left out: {lacking}.")
        days, prices, volume = days[is_priced], prices[:, is_priced], volume[is_priced]
    if subunits > 1:
        prices = _in_one_unit(prices, subunits, symbol, notes)
    restated = _restatement(days, prices, splits, notes)
    prices = _tidy(prices * restated / subunits)
    prices[1], prices[2] = prices.max(axis=0), prices.min(axis=0)  # The high and low must include the open and close.
    dividends = []
    for at, amount in listed["Dividends"].items():
        if 0 < (row := int(days.searchsorted(at.toordinal()))) <= len(days):
            paid = amount * (restated[row] if row < len(days) else 1) / subunits
            if subunits > 1 and paid < LEAST_YIELD * prices[3, row - 1]:
                paid *= subunits
                notes.append(f"{symbol}: the dividend of {at.date()} is so small that it is read in whole {currency}.")
            dividends.append(Dividend(symbol, at.date(), exact(round(float(paid), 6))))
    table = np.vstack([days, prices, (volume / restated).round()])[:, days < coming.toordinal()]
    name, is_company = meta.get("longName") or meta.get("shortName") or symbol, meta["instrumentType"] == "EQUITY"
    about = " ".join(name.split())[:200], is_company, currency, zone
    return Chart(VERSION, symbol, *about, since, now, coming, table.tobytes(), splits, dividends, notes)


def read_minutes(frame: Any, meta: Any, now: datetime) -> Minutes:
    subunits, bars = currency_of(meta["currency"] or "")[1], {}
    if len(frame):
        prices = frame[_PRICES].to_numpy(np.float64).T / subunits
        for at, ratio in frame["Stock Splits"][frame["Stock Splits"] > 0].items():
            prices[:, frame.index < at.normalize()] *= ratio
        rows = zip(frame.index.to_pydatetime(), _tidy(prices).T.tolist(), strict=True)
        # The unfinished minute is skipped. Yahoo stamps its row with the last trade's time, so its seconds are not
        # zero.
        bars = {at: Bar(*map(exact, row)) for at, row in rows if not at.second and all(price > 0 for price in row)}
    price = exact(round(meta["regularMarketPrice"] / subunits, 8))
    return Minutes(now, price, meta["regularMarketTime"].to_pydatetime(), bars)


def _in_one_unit(prices: Floats, subunits: int, symbol: str, notes: list[str]) -> Floats:
    """Fixes stretches that Yahoo gives in pounds amid prices in pence. The last day's unit is taken to be right."""
    steps = np.round(np.log(prices / np.append(prices[3, 1:], prices[3, -1:])) / math.log(subunits))
    later = np.append(steps[3, ::-1].cumsum()[::-1][1:], 0)[: prices.shape[1]]
    if (powers := steps + later).any():
        notes.append(f"{symbol}: days that Yahoo gives in another unit were converted: {powers.any(axis=0).sum()}.")
    return np.asarray(prices / float(subunits) ** powers)


def _restatement(days: NDArray[np.int64], prices: Floats, splits: list[Split], notes: list[str]) -> Floats:
    """The factor by which Yahoo divided each day's prices for later splits. It may apply one twice or not at all."""
    factors = np.ones(len(days))
    for split in splits:
        row, size, times = int(days.searchsorted(split.ex_date.toordinal())), math.log(split.ratio), 1
        if 0 < row < len(days) and abs(size) >= SPLIT_SIZED:
            times = min(max(round(1 - math.log(prices[3, row - 1] / prices[0, row]) / size), 0), 2)
        if times != 1:
            notes.append(f"{split.symbol}: Yahoo applied the split of {split.ex_date} {times} times, which was mended.")
        factors[:row] *= float(split.ratio) ** times
    return factors


def _tidy(prices: Floats) -> Floats:
    """Rounds away single-precision noise: Yahoo sends 129.04 as 129.039993."""
    tidy = prices.round(8)
    for places in (6, 4, 2):
        rounded = prices.round(places)
        tidy = np.where(np.abs(rounded - prices) <= _SINGLE_PRECISION * prices, rounded, tidy)
    return tidy
