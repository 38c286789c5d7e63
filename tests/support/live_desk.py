"""A desk on live prices: the stand-in Alpaca, a bare remote, and `bullpen run` at any time from a fresh clone.

    def test_it(live):                          # The `live` fixture of tests/conftest.py, or LiveDesk(tmp_path, proxy)
        live.run("08:00").ok()                  # Research. The heuristic wants AAPL.
        live.run("09:35", process=True).ok()    # A process of its own, whose waits are real.
        live.set_price("AAPL", 180)
        live.run("Tue 12:30").ok()
        live.assert_books_agree()

Times are New York's. The stand-in owns the time, and the product learns it from `/v2/clock` as it would from Alpaca.
In this process the host's clock is replaced too, so that a wait moves the time on at once.
The owner's edits and the reading of main are in desk_rig.py.
"""

import os
import time
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal
from unittest.mock import patch

from bot.adapters.clocks import SystemClock
from tests.support import cli
from tests.support.alpaca import Alpaca
from tests.support.alpaca_market import DAY, new_york
from tests.support.desk_rig import DeskRig
from tests.support.feeds import Treasury
from tests.support.git import Hub, write_files
from tests.support.proxy import HangUp

MONDAY = date(2026, 3, 2)
SECTORS = ("Information Technology", "Health Care", "Financials", "Energy", "Industrials")


def trend(last, daily_pct, days=110):
    """Closes that end at `last`, with a zigzag that dies down: rising, they pass every test of the heuristic."""
    shape = [(1 + daily_pct / 100) ** day * (1 + (-1) ** day * (0.012 - 0.00005 * day)) for day in range(days)]
    return [round(last * value / shape[-1], 2) for value in shape]


class LiveDesk(DeskRig):
    """`rising` symbols are bought and `falling` ones are not. All are approved, and last closed at $200.

    With `remote=False` the desk is one plain folder, which is several times quicker.
    """

    def __init__(self, folder, proxy, *, rising=("AAPL",), falling=("KO",), switch="ACTIVE", remote=True, day=MONDAY):
        self.proxy = proxy
        self.moment = new_york(day, 7)
        self.host_error = timedelta()  # How far ahead the host's clock is, in this process.
        self._running_since = None
        self.alpaca = Alpaca(proxy, self.now)
        self.market = self.alpaca.market
        self.treasury = Treasury(proxy)
        self.env = {}  # Laid over the account's secrets.
        symbols = [*rising, *falling]
        for symbol in [*symbols, "SPY"]:
            self.market.set_history(symbol, trend(200, 0.15 if symbol in rising else -0.05))
        self.owner = self.clone = cli.new_desk(folder / "desk", switch)
        rows = [f"{symbol},{symbol} Inc.,{SECTORS[n % len(SECTORS)]},stock\n" for n, symbol in enumerate(symbols)]
        files = {"policy/instruments.csv": "symbol,name,sector,kind\n" + "".join(rows)}
        write_files(self.owner, files | self.earnings_file(dict.fromkeys(symbols, day + 43 * DAY)))
        self.hub = Hub(folder, self.owner) if remote else None

    @property
    def books(self):
        return self.alpaca.books

    def now(self):
        if self._running_since is None:
            return self.moment
        return self.moment + timedelta(seconds=time.monotonic() - self._running_since)

    def at(self, when):
        super().at(when)
        self.alpaca.settle()
        return self

    def set_price(self, symbol, price):
        self.market.set_price(symbol, price)

    def earnings_file(self, dates):
        rows = [
            f"{symbol},{day},https://ir.example/,{self.now():%Y-%m-%dT%H:%M:%SZ}\n" for symbol, day in dates.items()
        ]
        return {"policy/earnings.csv": "symbol,date,source,verified_at\n" + "".join(rows)}

    def secrets(self):
        return self.books.env() | self.env

    def run(self, when=None, *arguments, profile="cautious", **how):
        """`bullpen run --json`, with the options of `bullpen`."""
        if when:
            self.at(when)
        return self.bullpen("run", "--profile", profile, "--json", *arguments, **how)

    def bullpen(self, *arguments, process=False, clone=None, keys=True):
        """Any command, in a fresh clone unless one is given. `self.clone` is the one last made."""
        arguments = (*arguments, "--desk", clone or self.fresh_clone())
        env = self.proxy.env | (self.secrets() if keys else {})
        if process:
            with self.real_time():
                return cli.process(*arguments, env=env)
        with patch.dict(os.environ, env), self._as_host_clock():
            return cli.bullpen(*arguments)

    trade = bullpen

    def start(self, *arguments, profile="cautious", clone=None):
        """`bullpen run` as a process that is not waited for. Call it under `real_time`."""
        where = ("--desk", clone or self.fresh_clone())
        return cli.start("run", "--profile", profile, "--json", *arguments, *where, env=self.proxy.env | self.secrets())

    @contextmanager
    def real_time(self):
        """The stand-in's clock runs, as it must while a process does."""
        self._running_since = time.monotonic()
        try:
            yield
        finally:
            self.moment, self._running_since = self.now(), None

    def kill_at(self, pattern, when=None, *arguments, only=lambda request: True, **hook):
        """Runs a process, and kills it outright at a request: before it takes effect, or after with `done=True`."""
        if when:
            self.at(when)
        with self.real_time(), self.alpaca.lock:
            child = self.start(*arguments)

            def kill(_):
                child.kill()
                child.wait()
                raise HangUp

            self.alpaca.on(pattern, kill, when=only, **hook)
        with self.real_time(), child:
            out, err = child.communicate()
        assert child.returncode < 0, f"The run ended without asking {pattern}: {out}{err}"

    def _as_host_clock(self):
        def sleep(_, seconds):
            self.moment += timedelta(seconds=seconds)
            self.alpaca.settle()

        return patch.multiple(SystemClock, now=lambda _: self.now() + self.host_error, sleep=sleep)

    def orders(self, side=None, type=None, symbol=None):
        """Every order that the stand-in has accepted."""
        wanted = {"side": side, "type": type, "symbol": symbol}
        return [o for o in self.books.orders if all(v in (None, getattr(o, name)) for name, v in wanted.items())]

    def assert_books_agree(self, profile="cautious", books=None):
        """Main's ledger is whole and equals the broker to the cent, and every share has its stop."""
        books, desk = books or self.books, ("--profile", profile, "--json", "--desk", self.main())
        cli.bullpen("ledger", "verify", *desk).ok()
        shown = cli.bullpen("ledger", "show", *desk).ok().json
        assert Decimal(shown["cash"]) == books.cash
        assert {row["symbol"]: Decimal(row["qty"]) for row in shown["positions"]} == books.positions
        assert {symbol: books.covered(symbol) for symbol in books.positions} == books.positions
