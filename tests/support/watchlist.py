"""A paused desk with a watch list, whose report goes to the stand-in Telegram."""

import json

from tests.support.alpaca_market import DAY, hours
from tests.support.models_desk import evidence_desk
from tests.support.telegram import Telegram


class Watcher:
    def __init__(self, folder, proxy, symbols, *, remote=False, **how):
        self.live = evidence_desk(folder, proxy, tuple(symbols), remote=remote, switch="PAUSED", **how)
        self.telegram = Telegram(proxy, self.live.now)
        self.live.env |= self.telegram.env
        self.watch(*symbols)

    def watch(self, *symbols):
        self.live.edit({"policy/watchlist.csv": "\n".join(["symbol", *symbols, ""])})

    def run(self, when, *arguments, **how):
        """Each session since the last run has closed at the last prices that were set."""
        day = self.live.today()
        self.live.at(when)
        close_sessions(self.live, day)
        return self.live.bullpen("watchlist", "run", "--json", *arguments, **how)

    def morning(self, when):
        """The text that arrived."""
        self.run(when).ok()
        return "\n".join(self.telegram.take())

    def calls(self):
        files = sorted((self.live.main() / "memory/watch-list/calls").glob("*.json"))
        return [call for file in files for call in json.loads(file.read_text())["calls"]]


def close_sessions(live, first):
    for number in range((live.today() - first).days):
        if hours(day := first + number * DAY):
            live.market.close_day(day)
