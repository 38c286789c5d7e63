"""An auditor of a backtest, written from the manual with the standard library alone.

It imports nothing of the product. It reads the data folder, the profile's file, fills.csv and equity.csv.
"""

import csv
import tomllib
from collections import defaultdict
from datetime import date, timedelta
from fractions import Fraction as F
from math import ceil, floor

# Each market's benchmark, quantity step, lowest price, buying hours, and fees in bps on a buy and on a sale.
MARKETS = {
    "stocks": ("SPY", F(1), 5, ("09:35", "15:30"), 0, F("0.3")),
    "crypto": ("BTC-USD", F("0.00001"), 1, ("00:30", "23:29"), 10, 10),
}


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def cents(amount):
    return F(floor(amount * 100 + F(1, 2)), 100)


class Audit:
    """`findings` is empty when the books add up and every buy kept every limit."""

    def __init__(self, data, out, profile, tables=None, cash=100_000):
        self.bars = {path.stem: {row["date"]: row for row in rows(path)} for path in (data / "daily").glob("*.csv")}
        self.sectors = {row["symbol"]: row["sector"] for row in rows(data / "sectors.csv")}
        self.earnings = {(row["symbol"], row["date"]) for row in rows(data / "earnings.csv")}
        self.splits = {(row["symbol"], row["ex_date"]): F(row["ratio"]) for row in rows(data / "splits.csv")}
        self.dividends = {(row["symbol"], row["ex_date"]): F(row["amount"]) for row in rows(data / "dividends.csv")}
        policy = tomllib.loads((out / "policy" / "profiles" / f"{profile}.toml").read_text())
        self.limits = {name: F(str(value)) for name, value in policy["limits"].items()}
        self.fills, self.reported = rows((tables or out) / "fills.csv"), rows((tables or out) / "equity.csv")
        self.benchmark, self.step, self.lowest, self.hours, self.buy_bps, self.sale_bps = MARKETS[policy["market"]]
        if policy["market"] == "stocks" and not any((data / name).exists() for name in ("splits.csv", "SYNTHETIC")):
            self.lowest = 0  # Such a folder cannot show the prices at which its shares traded.
        self.days, self.start = sorted(self.bars[self.benchmark]), F(cash)

    def run(self):
        self.findings, self.held_through = [], []
        self.cash, self.held, self.marks, self.opened, self.units = self.start, {}, {}, {}, None
        self.closes = [(self.reported[0]["date"], self.start)]
        fills = defaultdict(list)
        for fill in self.fills:
            fills[fill["time"][:10]].append(fill)
        dates = [row["date"] for row in self.reported]
        if dates != [day for day in self.days if dates[0] <= day <= dates[-1]] or fills.keys() - set(dates):
            self.findings.append("the rows are not the trading days")
        for row in self.reported:
            self._day(row, fills[row["date"]])
        return self.findings

    def _day(self, row, fills):
        day = self.day = row["date"]
        self.deployed, self.sold, self.bought = 0, set(), set()
        for symbol in self.held:
            if ratio := self.splits.get((symbol, day)):
                self.held[symbol] *= ratio
                self.marks[symbol] /= ratio
                self.held_through.append((symbol, day))
            if (symbol, day) in self.dividends:
                self.cash += cents(self.held[symbol] * self.dividends[symbol, day])
        for fill in fills:
            self._fill(fill)
        equity = cents(self._equity("close"))
        self.closes.append((day, equity))
        self._need(not any(qty % self.step for qty in self.held.values()), "a fraction of a step is left")
        for name, ours in (("cash", self.cash), ("equity", equity), ("benchmark", self._benchmark())):
            self._need(F(row[name]) == ours, f"{name} is {row[name]}, not {float(ours):.2f}")

    def _equity(self, moment):
        for symbol in self.held:
            if bar := self.bars[symbol].get(self.day):
                self.marks[symbol] = F(bar[moment])
        return self.cash + sum(qty * self.marks[symbol] for symbol, qty in self.held.items())

    def _benchmark(self):
        bar = self.bars[self.benchmark][self.day]
        if self.units is None:
            self.units = self.start / F(bar["open"])
        elif paid := self.dividends.get((self.benchmark, self.day)):
            self.units *= 1 + paid / F(bar["open"])
        return cents(self.units * F(bar["close"]))

    def _fill(self, fill):
        symbol, (qty, price, fee) = fill["symbol"], (F(fill[name]) for name in ("qty", "price", "fee"))
        bar = self.bars[symbol].get(self.day)
        traded = bar and F(bar["low"]) * F("0.9997") - F("0.01") <= price <= F(bar["high"]) * F("1.0003") + F("0.01")
        self._need(traded, f"{symbol} did not trade at {fill['price']}")
        if fill["side"] == "buy":
            paid_for = qty + fee / price  # The fee on a buy is taken in the asset.
            due = ceil(paid_for * self.buy_bps / 10_000 / self.step) * self.step
            self._need(fee == due * price, f"the fee on buying {symbol} is not {self.buy_bps} bps")
            self._check_buy(fill, symbol, paid_for, price)
            self.cash -= cents(paid_for * price)
            self.held[symbol] = self.held.get(symbol, 0) + qty
            self.bought.add(symbol)
            return
        self._need(qty <= self.held.get(symbol, 0), f"{symbol} is sold short")
        self._need(fee == F(ceil(qty * price * self.sale_bps / 100), 100), f"the fee on selling {symbol} is wrong")
        same_day = symbol in self.bought and fill["reason"] not in ("stop", "loss_cut", "containment")
        self._need(not same_day, f"{symbol} is sold on the day it was bought")
        self.cash += cents(qty * price) - fee
        self.held[symbol] = self.held.get(symbol, 0) - qty
        self.sold.add(symbol)
        if not self.held[symbol]:
            del self.held[symbol]

    def _check_buy(self, fill, symbol, qty, price):
        limits, equity, value = self.limits, self._equity("open"), qty * price
        today = date.fromisoformat(self.day)
        position = value + self.held.get(symbol, 0) * self.marks.get(symbol, 0)
        peers = [other for other in self.held if self.sectors.get(other, other) == self.sectors.get(symbol, symbol)]
        self.deployed += value
        if symbol not in self.held:
            self.opened[symbol] = today.isocalendar()[:2]
        shares_of_equity = {
            "position_pct": position,
            "order_pct": value,
            "risk_at_stop_pct": position * limits["trailing_stop_pct"] / 100,
            "daily_deployment_pct": self.deployed,
            "sector_pct": value + sum(self.held[other] * self.marks[other] for other in peers),
        }
        kept = {name: amount * 100 <= limits[name] * equity for name, amount in shares_of_equity.items()}
        year_ago, at = (today - timedelta(days=365)).isoformat(), self.days.index(self.day)
        peak = max(close for day, close in self.closes[-367:] if day >= year_ago)
        this_week = sum(week == today.isocalendar()[:2] for week in self.opened.values())
        quiet = (today + timedelta(days=n) for n in range((date.fromisoformat(self._after(at, 3)) - today).days))
        kept |= {
            "cash_floor_pct": (self.cash - value) * 100 >= limits["cash_floor_pct"] * equity,
            "new_positions_a_week": this_week <= limits["new_positions_a_week"],
            "shock_breaker_pct": equity * 100 > self.closes[-1][1] * (100 - limits["shock_breaker_pct"]),
            "drawdown_breaker_pct": equity * 100 > peak * (100 - limits["drawdown_breaker_pct"]),
            "earnings": not any((symbol, day.isoformat()) in self.earnings for day in quiet),
            "whole steps": not qty % self.step,
            "the lowest price": price >= self.lowest,
            "no sale today": symbol not in self.sold,
            "one entry a day": symbol not in self.bought,
            "the benchmark": symbol != "SPY",
            "the hours": self.hours[0] <= fill["time"][11:16] <= self.hours[1],
            "the open's price": self._paid_the_open(symbol, price),
        }
        for name, was_kept in kept.items():
            self._need(was_kept, f"the buy of {symbol} broke {name}")
        self.marks[symbol] = F(self.bars[symbol][self.day]["open"])

    def _paid_the_open(self, symbol, price):
        """At least half the spread, and at most that with the slippage."""
        opening = F(self.bars[symbol][self.day]["open"])
        return opening * F("1.0001") <= price <= F(ceil(opening * F("100.03")), 100)

    def _after(self, at, count):
        return self.days[min(at + count, len(self.days) - 1)]

    def _need(self, holds, otherwise):
        if not holds:
            self.findings.append(f"{self.day}: {otherwise}")
