"""Secrets, clocks, the switch, other runs and the rate limit, each through `bullpen run` against the stand-in."""

import math
from datetime import timedelta

import pytest

from bot.adapters.secrets import alpaca_names
from tests.support.git import git
from tests.support.proxy import Response


@pytest.mark.parametrize(
    ("env", "named"),
    [
        ({"ALPACA_BASE_URL": "https://api.alpaca.markets"}, "ALPACA_BASE_URL"),
        ({"ALPACA_BASE_URL": "https://paper-api.alpaca.markets.example"}, "ALPACA_BASE_URL"),
        ({"ALPACA_EXPECTED_ACCOUNT_ID": "PA3SOMEONEELSE"}, "ALPACA_EXPECTED_ACCOUNT_ID"),
        ({"ALPACA_API_SECRET_KEY": ""}, "ALPACA_API_SECRET_KEY"),
    ],
)
def test_another_host_a_wrong_account_and_an_empty_key_are_refused_before_any_order(desk, proxy, env, named):
    desk.env = env
    ran = desk.run("09:35")
    assert ran.code == 1
    assert named in ran.err
    assert {request.path for request in proxy.requests} <= {"/v2/account"}
    assert not proxy.refused


@pytest.mark.parametrize("when", ["09:35", "Sat 12:00"])
def test_secrets_that_are_all_empty_fail_by_name_and_invent_no_baseline(desk, when):
    desk.env = dict.fromkeys([*alpaca_names("cautious"), "TELEGRAM_BOT_TOKEN", "TELEGRAM_CHAT_ID"], "")
    ran = desk.run(when)
    assert ran.code == 1
    assert all(name in ran.err for name in alpaca_names("cautious"))
    assert desk.events() == []


def test_a_key_that_the_broker_echoes_reaches_no_output_or_commit(live):
    secrets = live.books.env().values()
    echo = {"message": f"bad request from {' '.join(secrets)}"}
    live.alpaca.on("POST /v2/orders", lambda _: Response(403, echo))
    live.alpaca.on("GET /v1beta1/news", lambda _: Response(400, echo))
    runs = [live.run("09:35", process=True).ok()]
    live.alpaca.on("GET /v2/positions", lambda _: Response(400, echo))
    runs.append(live.run("10:00"))
    said = "".join(ran.out + ran.err for ran in runs)
    stored = git(live.hub.path, "log", "--all", "--patch")
    assert "bad request from [redacted]" in said
    assert "bad request from [redacted]" in stored
    assert not [secret for secret in secrets if secret in said + stored]


@pytest.mark.parametrize("hours", [-30, 3])
def test_a_wrong_host_clock_changes_nothing_in_any_step(live, hours):
    live.host_error = timedelta(hours=hours)
    assert live.run("07:30").ok().json["done"] == []
    live.at("09:35")
    clone = live.fresh_clone()
    for step in ("guard", "propose", "store", "execute"):
        live.run(None, "--step", step, clone=clone, keys=step in ("guard", "execute")).ok()
    assert live.books.positions == {"AAPL": 24}
    assert "2026-03-02T14:35" in live.read("memory/cautious/ledger/2026-03.jsonl").splitlines()[-1]


def test_a_reading_of_the_clock_that_arrives_stale_is_taken_again(desk):
    def suspend(_):
        desk.moment += timedelta(minutes=10)

    desk.alpaca.on("GET /v2/clock", suspend, done=True)
    assert desk.run("07:55").ok().json["done"] == ["premarket"]


def test_an_idle_wake_up_asks_only_for_the_account_and_the_time(desk):
    desk.run("Sat 11:00").ok()  # The first run adopts the account.
    desk.alpaca.requests.clear()
    desk.run("Sat 12:00").ok()
    assert [request.path for request in desk.alpaca.requests] == ["/v2/account", "/v2/clock"]


def test_status_and_check_stay_off_the_network(holding, proxy):
    before = len(proxy.requests)
    holding.bullpen("status").ok()
    holding.bullpen("check").ok()
    assert len(proxy.requests) == before


def test_an_outage_fails_a_run_only_when_something_is_due(desk):
    desk.run("07:00").ok()  # The first run adopts the account.
    desk.alpaca.fail("*", times=math.inf)
    desk.run("07:30").ok()
    assert desk.run("08:00").code == 1


def test_a_run_queued_before_a_pause_or_rerun_from_an_old_commit_sends_nothing(live):
    live.run("08:00").ok()
    planned, queued = live.hub.head(), live.hub.checkout()
    live.control("STATUS: PAUSED")
    live.run("09:35", clone=queued).ok()
    live.run("09:40", clone=live.hub.checkout(planned)).ok()
    assert not live.orders()
    live.control("STATUS: ACTIVE")
    live.run("09:45").ok()
    live.run("09:50", clone=live.hub.checkout(planned)).ok()
    assert len(live.orders("buy")) == 1


def test_a_pause_in_the_middle_of_a_run_stops_the_next_buy_and_not_the_stop(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ"), remote=True)
    desk.alpaca.on("POST /v2/orders", lambda _: desk.control("STATUS: PAUSED"))
    desk.run("09:35").ok()
    assert len(desk.books.positions) == 1
    desk.assert_books_agree()


def test_both_journals_land_when_two_profiles_run_and_push_at_once(live):
    aggro = live.alpaca.open_account()
    live.env = aggro.env("aggro")
    live.at("09:45")
    clones = live.fresh_clone(), live.fresh_clone()
    with live.real_time():
        runs = [live.start(profile=name, clone=at) for name, at in zip(("cautious", "aggro"), clones, strict=True)]
        said = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0], said
    for name, books in (("cautious", live.books), ("aggro", aggro)):
        assert f"Bought {books.positions['AAPL']} AAPL" in live.journal(name)
        live.assert_books_agree(name, books)


def test_stops_are_renewed_a_few_at_a_time_so_that_the_rate_limit_is_never_met(desk):
    desk.control("STATUS: RISK_OFF", "MANAGE: cautious ALL")
    for number in range(16):
        desk.books.hold(f"S{chr(65 + number)}", 10, 100)
    desk.run("09:35").ok()
    first = {order.id for order in desk.books.open_orders()}
    desk.at("2026-05-26 10:00").books.lag_reads(5)
    asked = []
    desk.alpaca.on("* /v2/*", lambda _: asked.append(desk.now()), times=math.inf)
    for when, left in (("10:00", 12), ("11:00", 8)):
        desk.run(when).ok()
        assert all(later - earlier > timedelta(minutes=1) for earlier, later in zip(asked, asked[200:], strict=False))
        assert len(first & {order.id for order in desk.books.open_orders()}) == left
        desk.assert_books_agree()


def test_the_lease_outlasts_slow_evidence(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ", "JPM", "XOM"), remote=True)

    def dawdle(_):
        desk.moment += timedelta(seconds=80)

    desk.alpaca.on("GET /v1beta1/news", dawdle, times=4)
    assert desk.run("08:00").ok().json["done"] == ["premarket"]


def test_the_lease_outlasts_a_run_of_rate_limits(live):
    live.run("09:35").ok()
    for path in ("orders", "account/activities", "positions"):
        for _ in range(2):
            live.alpaca.on(f"GET /v2/{path}", lambda _: Response(429, {}, {"Retry-After": 32}))
    live.alpaca.on("GET /v1/corporate-actions", lambda _: Response(429, {}, {"Retry-After": 60}))
    live.at("10:00").set_price("AAPL", 185)
    live.run().ok()
    assert not live.books.positions
