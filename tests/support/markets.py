"""Small data folders, made by hand. A symbol is a dict of day to [open, high, low, close], which a test may edit."""

import random
from datetime import date

from bot.core.calendar import Calendar
from bot.core.market import STOCKS


def trading_days(first, last):
    sessions = Calendar(STOCKS).sessions(date.fromisoformat(first), date.fromisoformat(last))
    return [session.day.isoformat() for session in sessions]


def rising(first="2024-10-01", last="2025-04-30", start=100, daily_pct=0.1):
    """A gentle zigzag upwards, which the heuristic buys as soon as it has 51 days and then holds for weeks."""
    bars = {}
    for count, day in enumerate(trading_days(first, last)):
        price = start * (1 + daily_pct / 100) ** count * (1.003 if count % 2 else 1)
        bars[day] = [price, price * 1.01, price * 0.99, price]
    return bars


def flat(first="2024-10-01", last="2025-04-30", price=500):
    return {day: [price] * 4 for day in trading_days(first, last)}


def scaled(bars, since, factor):
    """With every price from that day on multiplied: a crash, a jump or a split."""
    return {day: [price * factor for price in bar] if day >= since else bar for day, bar in bars.items()}


def rough(folder, seed, first="2024-01-02", last="2024-12-31"):
    """Eight stocks that trend and leap, miss days, split and pay. One spins off another, and one is taken over."""
    lot, days = random.Random(seed), trading_days(first, last)
    prices, splits, dividends = {"SPY": flat(first, last)}, [], []
    for symbol in "ABCDEFGH":
        price, bars = lot.uniform(20, 200), {}
        for day in days:
            opening = price * lot.lognormvariate(0, 0.08 if lot.random() < 0.04 else 0.005)
            price = opening * lot.lognormvariate(0.002, 0.015)
            low, high = sorted((opening, price))
            bars[day] = [opening, high * lot.uniform(1, 1.02), low * lot.uniform(0.98, 1), price]
        for day in lot.sample(days[60:], 3):
            ratio = lot.choice((1.1, 1.25, 2, 0.5))
            bars = scaled(bars, day, 1 / ratio)
            splits.append(f"{symbol},{day},{ratio}")
        dividends += [f"{symbol},{day},0.05" for day in lot.sample(days, 4)]
        missed = lot.sample(days[60:], 6)
        prices[symbol] = {day: bar for day, bar in bars.items() if day not in missed}
    spun, taken = lot.sample(days[80:], 2)
    prices["A"], prices["KID"] = scaled(prices["A"], spun, 0.9), flat(spun, last, price=8)
    prices["B"] = {day: bar for day, bar in prices["B"].items() if day < taken}
    actions = [f"A,{spun},spin_off,KID,1,0", f"B,{taken},merger,C,0.5,3"]
    return write_folder(folder, prices, splits=splits, dividends=dividends, reorganizations=actions)


def write_folder(folder, prices, **tables):
    """Each table is a list of rows, such as splits=["AAA,2025-03-05,2"]; `news` holds lines of JSON."""
    (folder / "daily").mkdir(parents=True, exist_ok=True)
    for symbol, bars in prices.items():
        rows = [f"{day},{','.join(f'{price:.2f}' for price in bar)},1000000" for day, bar in bars.items()]
        (folder / "daily" / f"{symbol}.csv").write_text("\n".join(["date,open,high,low,close,volume", *rows]) + "\n")
    if "dividends" in tables:
        (folder / "basis.txt").write_text("prices: as traded\n")
    for name, rows in tables.items():
        file, header = _TABLES[name]
        (folder / file).write_text("\n".join([*header, *rows]) + "\n", encoding="utf-8")
    return folder


def one_stock(folder, **tables):
    """AAA rises and SPY stands still."""
    return write_folder(folder, {"AAA": rising(), "SPY": flat()}, **tables)


_TABLES = {
    "sectors": ("sectors.csv", ["symbol,name,sector"]),
    "earnings": ("earnings.csv", ["symbol,date"]),
    "dividends": ("dividends.csv", ["symbol,ex_date,amount"]),
    "splits": ("splits.csv", ["symbol,ex_date,ratio"]),
    "reorganizations": ("reorganizations.csv", ["symbol,ex_date,kind,new_symbol,ratio,cash"]),
    "news": ("news.jsonl", []),
}


def copy_of(stand_in, folder):
    """A data folder with the daily bars that the stand-in Alpaca's market serves."""
    bars = {symbol: {at.date(): days[at] for at in sorted(days)} for symbol, days in stand_in.daily.items() if days}
    return write_folder(folder, bars)
