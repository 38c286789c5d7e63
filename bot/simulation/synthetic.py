"""A seeded, made-up market, written as an ordinary data folder. It has no edge to find, unless one is planted."""

from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bot.core.calendar import Calendar
from bot.core.market import STOCKS

SECTORS = ("Information Technology", "Health Care", "Financials", "Energy", "Industrials", "Consumer Staples")
WEEK, QUARTER = 5, 63
YEARLY_DRIFT, MARKET_VOLATILITY, EARNINGS_JUMP, DIVIDEND_YIELD = 0.08, 0.15, 0.05, 0.004


def write_market(folder: Path, first: date, last: date, symbols: int, seed: int, reversal: float = 0) -> None:
    """Writes the data folder. `reversal` is the share of each stock's own move that it gives back in the next week."""
    days = [session.day for session in Calendar(STOCKS).sessions(first, last)]
    random, count = np.random.default_rng(seed), len(days)
    market = YEARLY_DRIFT / 252 + _noise(random, count, MARKET_VOLATILITY)
    (folder / "daily").mkdir(parents=True, exist_ok=True)
    _write_prices(folder, STOCKS.benchmark, days, 400, market, random)
    sectors, earnings, dividends = ["symbol,name,sector"], ["symbol,date"], ["symbol,ex_date,amount"]
    for number in range(1, symbols + 1):
        symbol, sector = f"SYN{number:02}", SECTORS[number % len(SECTORS)]
        beta, own = random.uniform(0.7, 1.4), _noise(random, count, random.uniform(0.15, 0.35))
        returns = beta * market + np.convolve(own, [1, *[-reversal / WEEK] * WEEK])[:count]
        reports = np.arange(random.integers(QUARTER), count, QUARTER)
        returns[reports] += random.normal(0, EARNINGS_JUMP, len(reports))
        closes = _write_prices(folder, symbol, days, random.uniform(30, 250), returns, random)
        sectors.append(f"{symbol},Synthetic company {number},{sector}")
        next_report = Calendar(STOCKS).shift(days[reports[-1]], QUARTER).day if len(reports) else None
        earnings += [f"{symbol},{day}" for day in (*(days[at] for at in reports), next_report) if day]
        paid = [at for at in reports + QUARTER // 3 if at < count and number % 2]
        dividends += [f"{symbol},{days[at]},{max(closes[at - 1] * DIVIDEND_YIELD, 0.01):.2f}" for at in paid]
    files = {"sectors.csv": sectors, "earnings.csv": earnings, "dividends.csv": dividends}
    files["SYNTHETIC"] = [f"Every company and price here is made up, {STOCKS.benchmark} too. Seed: {seed}."]
    if reversal:
        files["SYNTHETIC"].append(f"Planted: each stock gives back {reversal:.0%} of its own move within a week.")
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _noise(random: np.random.Generator, count: int, yearly_volatility: float) -> NDArray[np.float64]:
    """Returns fat-tailed daily returns, from Student's t with five degrees of freedom, whose variance is 5/3."""
    return np.asarray(random.standard_t(5, count) * yearly_volatility / np.sqrt(252 * 5 / 3))


def _write_prices(
    folder: Path, symbol: str, days: list[date], start: float, returns: NDArray[np.float64], random: np.random.Generator
) -> NDArray[np.float64]:
    count, spread = len(days), float(returns.std())
    close = start * np.exp(np.cumsum(returns))
    opening = close * np.exp(-0.7 * returns + random.normal(0, 0.45 * spread, count))
    high = np.maximum(opening, close) * np.exp(np.abs(random.normal(0, spread / 3, count)))
    low = np.minimum(opening, close) * np.exp(-np.abs(random.normal(0, spread / 3, count)))
    prices = np.maximum(np.column_stack((opening, high, low, close)), 0.01).tolist()
    volumes = random.integers(500_000, 20_000_000, count).tolist()
    rows = [
        f"{d},{o:.2f},{h:.2f},{lo:.2f},{c:.2f},{v}" for d, (o, h, lo, c), v in zip(days, prices, volumes, strict=True)
    ]
    text = "\n".join(["date,open,high,low,close,volume", *rows]) + "\n"
    (folder / "daily" / f"{symbol}.csv").write_text(text, encoding="utf-8")
    return np.asarray(close)
