"""A desk with no key: the built-in broker and the league on Yahoo's prices."""

import json
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.support import cli, portfolios
from tests.support.league import League
from tests.support.live_desk import LiveDesk
from tests.support.yahoo import Yahoo, forget_session

PROFILE = "policy/profiles/mix.toml"


@pytest.fixture
def desk(tmp_path, proxy, monkeypatch):
    live = LiveDesk(tmp_path, proxy, rising=("AAPL", "BRK.B"), remote=False)
    live.yahoo, live.secrets = Yahoo(proxy, live.now, live.market), dict
    live.edit(portfolios.files("mix", portfolios.holding({"AAPL": 0.5, "BRK.B": 0.5})))
    live.replace(PROFILE, 'prices = "alpaca"', 'prices = "yahoo"')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    forget_session()
    yield live
    assert not any("alpaca" in request.host for request in proxy.requests)


def run(desk, when):
    return desk.run(when, profile="mix")


def held(desk):
    return {s: Decimal(each["qty"]) for s, each in json.loads(desk.read("memory/mix/broker.json"))["positions"].items()}


def trade(desk, when, **prices):
    desk.at(when)
    for symbol in ("AAPL", "BRK.B", "SPY"):
        desk.set_price(symbol, prices.get(symbol, 200))


def test_a_portfolio_trades_closes_and_gets_its_split_and_dividend(desk):
    trade(desk, "09:31")
    run(desk, "09:47").ok()
    bought = held(desk)
    assert all(248 <= qty <= 250 for qty in bought.values()) and len(bought) == 2
    run(desk, "16:32").ok()
    desk.market.add_split("AAPL", desk.at("Tue 07:00").today(), 2)
    desk.market.add_dividend("BRK.B", desk.today(), 1)
    trade(desk, "09:30", AAPL=100)
    run(desk, "16:32").ok()
    monday, tuesday = (Decimal(each["equity"]) for each in desk.events("DayClosed", "mix"))
    assert held(desk) == bought | {"AAPL": 2 * bought["AAPL"]} and tuesday == monday + bought["BRK.B"]
    assert not desk.alerts("mix")


@pytest.mark.parametrize("is_split", [True, False])
def test_a_price_that_halves_overnight_waits_a_day_for_yahoo_to_list_the_split(desk, is_split):
    desk.replace(PROFILE, 'trailing_stop_pct = "off"', "trailing_stop_pct = 10")
    trade(desk, "09:31")
    run(desk, "09:47").ok()
    bought = held(desk)
    run(desk, "16:32").ok()
    trade(desk, "Tue 09:31", AAPL=100)
    waited = run(desk, "09:47")
    assert waited.code == 1 and "as if it had split" in waited.out + waited.err and held(desk) == bought
    if is_split:
        desk.market.add_split("AAPL", desk.today(), 2)
        run(desk, "12:42").ok()
        assert held(desk) == bought | {"AAPL": 2 * bought["AAPL"]}
    else:
        desk.market.close_day(desk.today())
        trade(desk, "Wed 09:31", AAPL=100)
        run(desk, "09:47")
        (sale,) = [each for each in desk.events("Filled", "mix") if each["side"] == "sell"]
        assert (sale["symbol"], sale["reason"], sale["executed_at"][:10]) == ("AAPL", "stop", "2026-03-03")


@pytest.mark.parametrize("back", ["Mon 12:42", "2026-03-16 09:47"], ids=["in the minutes", "in the day's bar"])
def test_a_stop_fires_on_a_dip_between_two_runs(desk, back):
    desk.replace(PROFILE, 'trailing_stop_pct = "off"', "trailing_stop_pct = 10")
    trade(desk, "09:31")
    run(desk, "09:47").ok()
    trade(desk, "11:00" if back.startswith("Mon") else "Tue 09:31")
    trade(desk, "11:05", AAPL=170)
    trade(desk, "11:10")
    trade(desk, back)
    run(desk, back)
    (sale,) = [each for each in desk.events("Filled", "mix") if each["side"] == "sell"]
    assert (sale["symbol"], sale["reason"]) == ("AAPL", "stop") and 169 < Decimal(sale["price"]) <= 180


def test_an_outage_trades_nothing_and_a_late_close_waits(desk):
    trade(desk, "09:31")
    desk.yahoo.fail(503)
    failed = run(desk, "09:47")
    assert failed.code == 1 and "Yahoo" in failed.out + failed.err and not desk.events("Filled", "mix")
    desk.yahoo.heal()
    run(desk, "10:26").ok()
    assert len(held(desk)) == 2
    for symbol in ("AAPL", "BRK-B", "SPY"):
        desk.yahoo.list(symbol, {desk.today() - timedelta(days=3): [200] * 4})
    assert "Yahoo has no closing prices" in run(desk, "16:32").out and not desk.events("DayClosed", "mix")
    desk.yahoo.listings.clear()
    run(desk, "18:53").ok()
    assert len(desk.events("DayClosed", "mix")) == 1


def test_the_league_and_doctor_need_no_key(desk):
    league = League(desk, 'version = 1\nprices = "yahoo"\n[entrants.trend]\nstrategy = "trend"\n')
    desk.market.prices |= dict.fromkeys(league.prices, Decimal(200))
    assert league.run("Sat 08:53").json["committed"] == "2026-03-09"
    desk.bullpen("doctor", "--profile", "mix").ok()


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (PROFILE, 'broker = "local"', 'broker = "auto"', "only the built-in broker"),
        ("policy/instruments.csv", "BRK.B,", "VOD.L,", "VOD.L is a foreign listing"),
    ],
)
def test_what_a_schedule_cannot_trade_is_a_mistake_in_the_policy(desk, file, old, new, said):
    desk.replace(file, old, new)
    checked = desk.bullpen("check")
    assert checked.code == 2 and said in checked.err


def test_init_makes_a_desk_in_which_all_that_is_on_needs_no_key(tmp_path):
    cli.bullpen("init", tmp_path, "--no-workflows", "--prices", "yahoo").ok()
    profiles = cli.bullpen("check", "--desk", tmp_path, "--json").ok().json["profiles"]
    assert [name for name, each in profiles.items() if each["enabled"]] == ["portfolio"]
    for name in ("profiles/portfolio", "league", "watchlist"):
        assert '\nprices = "yahoo"' in (tmp_path / "policy" / f"{name}.toml").read_text()
