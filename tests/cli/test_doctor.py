import math
from datetime import timedelta

import pytest

from tests.support.alpaca_market import DAY
from tests.support.feeds import Finnhub, StockTwits
from tests.support.git import git
from tests.support.live_desk import LiveDesk
from tests.support.proxy import Response

PROBE = ("doctor", "--probe", "--profile", "cautious", "--json")


@pytest.fixture
def desk(tmp_path, proxy):
    return LiveDesk(tmp_path, proxy, remote=False)


def findings(ran, state):
    every = [*ran.json["desk"], *ran.json["profiles"]["cautious"]]
    return {each["check"]: f"{each['detail']} {each['remedy']}" for each in every if each["state"] == state}


def test_a_good_set_up_passes_and_nothing_is_changed(live):
    refs = git(live.hub.path, "for-each-ref")
    ran = live.at("10:00").bullpen("doctor", "--json").ok()
    passed = {"files", "push", "keys", "account", "clock", "calendar", "prices", "spreads", "earnings", "buying"}
    assert passed <= findings(ran, "ok").keys()
    assert "turns it off" in findings(ran, "ok")["shorting"]
    assert "max_margin_multiplier" in findings(ran, "warn")["margin"]
    assert "AGGRO_ALPACA_API_KEY_ID" in ran.json["profiles"]["aggro"][0]["detail"]
    assert {request.method for request in live.alpaca.requests} == {"GET"}
    assert git(live.hub.path, "for-each-ref") == refs
    assert git(live.clone, "status", "--porcelain") == ""


def test_a_remote_that_refuses_the_lease_ref_fails_and_the_remedy_works(live):
    live.hub.hook("pre-receive", "if grep -q refs/locks/; then echo not here; exit 1; fi")
    assert "policy/git.toml" in findings(live.bullpen("doctor", "--json"), "fail")["push"]
    live.edit({"policy/git.toml": 'version = 1\nlease_refs = "refs/heads/locks/"\n'})
    live.bullpen("doctor").ok()


def test_an_empty_earnings_calendar_fails_and_its_remedy_works(desk):
    desk.edit(desk.earnings_file({}))
    ran = desk.bullpen("doctor", "--json")
    assert ran.code == 1
    row = findings(ran, "fail")["earnings"].split("`")[1].replace("YYYY-MM-DD", "2026-04-30")
    desk.edit({"policy/earnings.csv": f"{desk.read('policy/earnings.csv')}{row}\n"})
    assert "KO" in findings(desk.bullpen("doctor", "--json").ok(), "warn")["earnings"]


def test_it_fails_and_names_the_rule_when_every_buy_would_be_refused(desk):
    desk.edit(desk.earnings_file({"AAPL": desk.today() + DAY, "KO": desk.today() + 30 * DAY}))
    desk.market.assets["KO"]["tradable"] = False
    failure = findings(desk.bullpen("doctor", "--json"), "fail")["buying"]
    assert "EARNINGS_NEAR" in failure
    assert "INSTRUMENT" in failure


def test_missing_keys_are_told_once_and_the_calendar_is_still_read(desk, proxy):
    desk.edit(desk.earnings_file({}))
    ran = desk.bullpen("doctor", keys=False)
    assert ran.code == 1
    assert ran.out.count("Missing or empty") == 1
    assert "policy/earnings.csv" in ran.out
    assert not proxy.requests


def test_a_blocked_account_a_lost_remote_and_a_strange_calendar_each_fail(live):
    live.books.account_fields = {"trading_blocked": True}
    live.alpaca.on("GET /v2/calendar", lambda _: Response(200, []))
    live.hub.disconnect(clone := live.fresh_clone())
    ran = live.bullpen("doctor", "--json", clone=clone)
    assert {"account", "calendar", "push", "buying"} <= findings(ran, "fail").keys()


def test_optional_feeds_a_wrong_clock_and_a_wide_spread_only_warn(desk, proxy):
    twits = StockTwits(proxy)
    twits.blocks_us = True
    desk.env, desk.host_error = twits.env | Finnhub(proxy).env, timedelta(minutes=10)
    desk.alpaca.fail("GET /v1beta1/news", times=math.inf)
    desk.at("10:00").market.set_quote("KO", 190, 200)
    desk.market.spreads["KO"] = 10
    ran = desk.bullpen("doctor", "--json").ok()
    assert {"StockTwits", "news", "clock", "spreads"} <= findings(ran, "warn").keys()
    assert "Finnhub" in findings(ran, "ok")
    assert "SEC EDGAR" in findings(ran, "off")


def test_a_mistake_in_a_profile_is_a_finding(desk):
    desk.replace("policy/profiles/cautious.toml", "order_pct = 15", "order_pct = lots")
    ran = desk.bullpen("doctor")
    assert ran.code == 1
    assert "cautious.toml" in ran.out


@pytest.mark.parametrize("quirky", [False, True])
def test_the_probe_reports_how_the_broker_behaves_and_cleans_up(desk, quirky):
    desk.books.trailing_stops_wash = desk.books.reuses_finished_ids = quirky
    desk.at("10:00").books.lag_reads(2 * quirky)
    if quirky:
        desk.alpaca.fail("PATCH /v2/orders/*", 422, "qty cannot be changed")
    answers = desk.bullpen(*PROBE).ok().json["answers"]
    assert [answer.startswith("No") for answer in answers.values()] == [quirky] * 3
    assert not any(answer.startswith("Not settled") for answer in answers.values())
    assert not desk.books.positions
    assert not desk.books.open_orders()
    assert {order.qty for order in desk.orders()} == {1}
    assert [fill["reason"] for fill in desk.events("Filled")] == ["probe", "probe"]
    desk.assert_books_agree()


def test_the_probe_does_not_take_a_pending_successor_for_an_amendment(desk):
    def leave_pending(_):
        desk.books.orders[-1].status = "pending_replace"

    desk.at("10:00").alpaca.on("PATCH /v2/orders/*", leave_pending, done=True)
    *_, amendment = desk.bullpen(*PROBE).ok().json["answers"].values()
    assert amendment.startswith("Not settled")
    assert not desk.books.positions


@pytest.mark.parametrize(
    ("when", "switch", "code"), [("10:00", "RISK_OFF", "SWITCH"), ("08:00", "ACTIVE", "MARKET_HOURS")]
)
def test_the_probe_needs_an_active_desk_and_an_open_market(desk, when, switch, code):
    desk.control(f"STATUS: {switch}")
    ran = desk.at(when).bullpen(*PROBE)
    assert ran.code == 3
    assert code in ran.out
    assert not desk.orders()


def test_the_probe_leaves_holdings_alone(desk):
    desk.run("09:35").ok()
    assert desk.bullpen(*PROBE).ok().json["symbol"] == "KO"
    assert desk.books.positions == {"AAPL": 24}


def test_the_next_run_cleans_up_after_a_probe_that_broke_off(desk):
    desk.alpaca.fail("*", times=math.inf, when=lambda _: desk.books.positions)
    assert desk.at("10:00").bullpen(*PROBE).code == 1
    desk.alpaca.heal()
    desk.control("STATUS: RISK_OFF")
    desk.run("10:10").ok()
    assert not desk.books.positions
    assert not desk.books.open_orders()
