"""A crypto profile with no Binance keys: the local broker, on the stand-in Alpaca's crypto prices."""

import os
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from tests.support import alpaca_specs, cli
from tests.support.binance import Tape, ms
from tests.support.binance_rig import CLOSES, SATURDAY, switch_on
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Response

DATA_HOST = "data.alpaca.markets"


class Coins(Tape):
    """Alpaca's crypto endpoints, in front of its others."""

    def __init__(self, live):
        super().__init__(live)
        self.others = live.proxy.handlers[DATA_HOST]
        live.proxy.mount(DATA_HOST, self)
        for symbol, closes in CLOSES.items():
            for days, close in zip(range(len(closes), 0, -1), closes, strict=True):
                self.note(symbol, close, SATURDAY - timedelta(days=days, hours=-12))

    def __call__(self, request):
        if not request.path.startswith("/v1beta3/crypto/us/"):
            return self.others(request)
        name, kind = request.query["symbols"], request.path.rpartition("/")[2]
        price, now = float(self.history[name.replace("/", "-")][-1][1]), self.clock.now().isoformat()
        if kind == "bars":
            body = {kind: {name: self._bars(name, request.query)}, "next_page_token": None}
        elif kind == "trades":
            body = {kind: {name: {"t": now, "p": price, "s": 0.1, "i": 1, "tks": "B"}}}
        else:
            body = {kind: {name: {"t": now, "bp": price - 1, "bs": 1.0, "ap": price + 1, "as": 1.0}}}
        if self.specs:
            request.target = request.target.replace("/us/", "/{loc}/")
            alpaca_specs.check(Path(os.environ["BULLPEN_SPECS"]), request, body)
        return Response(200, body)

    def _bars(self, name, query):
        span = {f"{edge}Time": ms(datetime.fromisoformat(query[edge])) for edge in ("start", "end")}
        interval = query["timeframe"][:2].lower()
        rows = self.get_klines({"symbol": name.replace("/", "") + "T", "interval": interval, "limit": 10_000} | span)
        return [
            dict(zip("ohlcv", map(float, row[1:6]), strict=True))
            | {"t": (SATURDAY + timedelta(milliseconds=row[0] - ms(SATURDAY))).isoformat(), "n": 1, "vw": 1.0}
            for row in rows
        ]


@pytest.fixture
def desk(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, remote=False, day=SATURDAY.date())
    live.replace(
        "policy/instruments.csv", "kind\n", "kind\nBTC-USD,Bitcoin,Crypto,crypto\nETH-USD,Ether,Crypto,crypto\n"
    )
    return live


def test_it_buys_a_coin_on_a_saturday_and_its_stop_works_through_the_night(desk):
    switch_on(desk.owner)
    coins = Coins(desk)
    desk.run("07:00", profile="crypto").ok()
    (buy,) = desk.events("Filled", "crypto")
    assert (buy["symbol"], desk.events("AccountOpened", "crypto")[0]["venue"]) == ("ETH-USD", "local")
    assert Decimal(buy["qty"]) % 1 and Decimal(buy["fee_qty"]) >= Decimal(buy["qty"]) / 1000
    for when, price in (("22:00", 1500), ("23:00", 2000)):
        desk.at(when)
        coins.note("ETH-USD", price)
    assert "close" in desk.run("Sun 01:00", profile="crypto").ok().json["done"]
    assert [event["reason"] for event in desk.events("PositionClosed", "crypto")] == ["stop"]
    assert (desk.orders(), desk.alerts("crypto")) == ([], [])


def test_the_example_is_ignored_until_it_is_switched_on(desk):
    def due():
        return desk.bullpen("workflow", "due", "--force", "true", "--json").ok().out

    assert desk.run("07:00", profile="crypto").ok().json["status"] == "quiet"
    assert "crypto" not in due()
    switch_on(desk.owner)
    assert "CRYPTO_" in due()


def test_each_profile_sees_only_its_own_markets_instruments(desk):
    profiles = desk.bullpen("check", "--json").ok().json["profiles"]
    counts = {name: each["instruments"] for name, each in profiles.items()}
    assert counts == {"aggro": 2, "cautious": 2, "crypto": 2, "portfolio": 2}
    desk.run("Mon 08:00").ok()
    assert not any("USD" in request.target for request in desk.proxy.requests)


@pytest.mark.parametrize(
    ("path", "old", "new", "told"),
    [
        ("policy/instruments.csv", "BTC-USD", "BTCUSDT", "Write it as BTC-USD"),
        ("policy/profiles/crypto.toml", 'broker = "auto"', 'broker = "alpaca"', "no crypto on alpaca"),
        ("policy/profiles/aggro.toml", 'broker = "auto"', 'broker = "binance"', "no stocks on binance"),
    ],
)
def test_check_refuses_what_does_not_fit_the_market(desk, path, old, new, told):
    desk.replace(path, old, new)
    result = cli.bullpen("check", "--desk", desk.owner, "--json")
    assert result.code == 2 and told in result.out and path in result.out
