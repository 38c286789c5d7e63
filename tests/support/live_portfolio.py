"""A desk on the stand-in Alpaca whose `cautious` profile is a portfolio. Every symbol last closed at $200."""

from tests.support.cli import ROOT
from tests.support.live_desk import LiveDesk
from tests.support.strategies import files

PROFILE = "policy/profiles/cautious.toml"


class LivePortfolio(LiveDesk):
    def __init__(self, folder, proxy, symbols=("AAA", "BBB", "CCC"), **how):
        super().__init__(folder, proxy, rising=symbols, falling=(), **how)
        shipped = (ROOT / "policy/profiles/portfolio.toml").read_text()
        self.edit({PROFILE: shipped.replace("enabled = false", "enabled = true").replace('"local"', '"auto"')})

    def follow(self, answer, period="monthly", name="mine"):
        """Commits a strategy that returns this expression."""
        self.edit(files(f"REBALANCE = {period!r}\n\ndef weights(market, book):\n    return {answer}\n", name))
        return self

    def limit(self, name, old, new):
        self.replace(PROFILE, f"{name} = {old}", f"{name} = {new}")

    def with_stops(self):
        self.limit("trailing_stop_pct", '"off"', 10)
        return self

    def held(self):
        return dict(self.books.positions)

    def covered(self):
        return {symbol: qty for symbol in self.books.positions if (qty := self.books.covered(symbol))}
