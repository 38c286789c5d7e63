"""The stand-in Binance with the product pointed at it: its broker alone, or a whole desk. Times are UTC."""

import os
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from unittest.mock import patch

from msgspec.structs import replace

from bot.adapters.brokers import binance_api
from bot.adapters.brokers.binance import BinanceBroker
from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.core.calendar import DAY, Calendar
from bot.core.market import CRYPTO
from bot.simulation.drill.exchange import Balances, Exchange
from bot.simulation.drill.faults import Faults
from bot.simulation.drill.venue_spec import BINANCE
from tests.support import cli
from tests.support.binance import HOST, KEY, REAL_HOST, SECRET, Binance, Tape
from tests.support.live_desk import trend

SATURDAY = datetime(2026, 3, 7, tzinfo=UTC)
KEYS = binance_api.BinanceKeys(KEY, SECRET)
ENV = {"CRYPTO_BINANCE_TESTNET_API_KEY": KEY, "CRYPTO_BINANCE_TESTNET_SECRET_KEY": SECRET}
CLOSES = {"BTC-USD": trend(60_000, -0.05), "ETH-USD": trend(2000, 0.15)}  # The heuristic wants ETH.


def new_exchange(clock, prices, fee="0.001"):
    faults = Faults(0, clock)
    faults.calm = True
    spec = replace(BINANCE, buy_fee=Decimal(fee), sell_fee=Decimal(fee))
    return Exchange(spec, faults, clock, Calendar(CRYPTO), prices, Balances(clock.now(), Decimal(100_000), {}))


def switch_on(desk):
    profile = desk / "policy/profiles/crypto.toml"
    profile.write_text(profile.read_text().replace("enabled = false", "enabled = true"))


class BinanceRig:
    symbol, market_name, has_day_orders = "ETH-USD", "crypto", False

    def __init__(self, proxy, fee="0"):
        self.clock = SimulatedClock(SATURDAY + timedelta(hours=17, minutes=59, seconds=59))
        self.binance = Binance(new_exchange(self.clock, {self.symbol: Decimal(200)}, fee), self.clock)
        self.set_price = self.binance.set_price
        proxy.mount(HOST, self.binance)
        self.broker = self.connect()

    def connect(self):
        return BinanceBroker(binance_api.Testnet(KEYS, self.clock), "0123abcd", [self.symbol])


class BinanceDesk:
    """An ACTIVE folder with the crypto profile on. The host's clock is the stand-in's, plus `host_error`."""

    def __init__(self, folder, proxy):
        self.proxy, self.clock, self.host_error = proxy, SimulatedClock(SATURDAY), timedelta()
        self.real, self.env = Tape(self.clock), dict(ENV)
        for symbol, closes in CLOSES.items():
            for days, close in zip(range(len(closes), 0, -1), closes, strict=True):
                self.real.note(symbol, close, SATURDAY - days * DAY + timedelta(hours=12))
        prices = {symbol: Decimal(str(closes[-1])) for symbol, closes in CLOSES.items()}
        self.binance = Binance(new_exchange(self.clock, prices), self.clock)
        proxy.mount(HOST, self.binance)
        proxy.mount(REAL_HOST, self.real)
        self.root = cli.new_desk(folder / "desk", "ACTIVE")
        switch_on(self.root)

    def bullpen(self, *arguments):
        now, sleep = lambda _: self.clock.now() + self.host_error, lambda _, seconds: self.clock.sleep(seconds)
        with patch.dict(os.environ, self.env), patch.multiple(SystemClock, now=now, sleep=sleep):
            return cli.bullpen(*arguments, "--profile", "crypto", "--json", "--desk", self.root)

    def run(self, when, day=0):
        """`day` counts from the Saturday."""
        moment = datetime.combine(SATURDAY + day * DAY, time.fromisoformat(when), UTC)
        self.clock.moment = max(self.clock.now(), moment)
        return self.bullpen("run")

    def set_price(self, symbol, price):
        self.real.note(symbol, price)
        self.binance.set_price(symbol, price)

    def wipe(self):
        self.binance.take_over(new_exchange(self.clock, self.binance.exchange.prices))

    def orders(self, kind=None):
        orders = (ticket.order for ticket in self.binance.exchange.tickets.values())
        return [order for order in orders if kind in (None, order.type)]

    def events(self, kind):
        return cli.events(self.root, "crypto", kind)

    def alerts(self):
        return [event["code"] for event in self.events("AlertRaised")]

    def held(self):
        """By the ledger, once it is verified and its cash is found to be Binance's."""
        self.bullpen("ledger", "verify").ok()
        shown = self.bullpen("ledger", "show").ok().json
        assert abs(Decimal(shown["cash"]) - self.binance.exchange.balances[-1].cash) <= Decimal("0.01")
        return {row["symbol"]: Decimal(row["qty"]) for row in shown["positions"]}
