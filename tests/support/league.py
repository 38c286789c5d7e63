"""A league on a LiveDesk: its files, and random prices for its stocks on every day that passes."""

import json
import random

from tests.support.alpaca_market import DAY, decimal, hours, new_york

ROUNDS = "memory/shared/league/rounds"


class League:
    """`stocks` is a number, or the symbols that `policy/league.csv` already lists."""

    def __init__(self, live, entrants=None, stocks=8, history=60):
        self.live, self._chance = live, random.Random(1)
        if isinstance(stocks, int):
            stocks = ["AAPL", "KO", *(f"T{number:02}" for number in range(stocks - 2))]
            live.edit({"policy/league.csv": "symbol,sector\n" + "".join(f"{each},Energy\n" for each in stocks)})
        if entrants:
            live.edit({"policy/league.toml": entrants})
        self.prices, self._day = dict.fromkeys(stocks, 200.0), live.today() - history * 3 // 2 * DAY
        self.trade_until_now()

    def trade_until_now(self):
        while not hours(self._day) or hours(self._day)[1] <= self.live.now():
            for symbol, before in self.prices.items() if hours(self._day) else ():
                self.prices[symbol] = close = round(before * self._chance.lognormvariate(0, 0.015), 2)
                bar = [before, max(before, close), min(before, close), close]
                self.live.market.daily[symbol][new_york(self._day)] = list(map(decimal, bar))
            self._day += DAY

    def run(self, when=None, ok=True, **how):
        if when:
            self.live.at(when)
        self.trade_until_now()
        ran = self.live.bullpen("league", "run", "--json", **how)
        return ran.ok() if ok else ran

    def due(self, when, *options):
        return self.live.at(when).bullpen("workflow", "due", "--json", *options, keys=False).ok().json["league"]

    def forecasts(self, day):
        return {each["name"]: each for each in json.loads(self.live.read(f"{ROUNDS}/{day}.json"))["forecasts"]}
