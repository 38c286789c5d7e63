"""What a desk meets in months on its own: rate limits, slow models, typos and the owner's own orders."""

from datetime import date
from decimal import Decimal

from bot.routines import wake
from tests.support.cli import bullpen
from tests.support.desk_rig import RecordedDesk
from tests.support.git import git
from tests.support.markets import flat, rising, write_folder

PROFILE = "policy/profiles/cautious.toml"
DAY = date(2025, 3, 3)


def test_twenty_exits_wait_for_the_rate_limit_only_while_their_stops_rest(make_desk):
    symbols = [f"A{letter}" for letter in "ABCDEFGHIJKLMNOPQRST"]
    desk = make_desk(rising=(), falling=symbols, switch="RISK_OFF")
    for symbol in symbols:
        desk.books.hold(symbol, 10, 200)
    desk.hand_over()
    desk.run("09:35").ok()
    desk.at("10:00").alpaca.requests_a_minute = 195  # Unheeded, this one runs out between a cancel and its sale.
    moments = []
    for symbol in symbols:
        desk.set_price(symbol, 185)
    for pattern in ("DELETE /v2/orders/*", "POST /v2/orders"):
        desk.alpaca.on(pattern, lambda _: moments.append(desk.now()), times=99)
    desk.run().ok()
    assert not desk.books.positions
    assert (moments[-1] - moments[0]).total_seconds() > 30
    cancels, sales = moments[::2], moments[1::2]
    assert max((sale - cancel).total_seconds() for cancel, sale in zip(cancels, sales, strict=True)) < 2


def test_a_loss_that_comes_during_long_research_is_cut_before_any_buy(make_desk, monkeypatch):
    desk, propose = make_desk(falling=("KO",)), wake.propose
    desk.books.hold("KO", 10, 200)
    desk.hand_over()

    def slowly(*arguments):
        propose(*arguments)
        desk.at("09:40").set_price("KO", 185)

    monkeypatch.setattr(wake, "propose", slowly)
    desk.run("09:22").ok()
    fills = [(fill["symbol"], fill["reason"]) for fill in desk.events("Filled")]
    assert fills == [("KO", "loss_cut"), ("AAPL", "entry")]


def test_a_mistake_in_the_profiles_own_file_stops_buys_but_not_the_loss_cut(make_desk):
    desk = make_desk()
    desk.books.hold("KO", 10, 200)
    desk.hand_over()
    desk.run("08:00").ok()
    desk.replace(PROFILE, "order_pct = 15", "order_pct = lots")
    desk.at("09:35").set_price("KO", 185)
    ran = desk.run()
    assert (ran.code, "cautious.toml" in ran.err) == (2, True)
    assert [fill["reason"] for fill in desk.events("Filled")] == ["loss_cut"]


def test_a_stop_is_not_given_up_for_a_sale_that_the_owners_buy_would_bar(holding):
    holding.books.manual("buy", "AAPL", 5, "limit", limit_price=150)
    holding.set_price("AAPL", 185)
    holding.run()
    assert holding.books.covered("AAPL") == 24
    assert not holding.alpaca.asked("DELETE *")
    assert "bars the sale" in holding.journal()
    holding.books.cancel(holding.orders("buy")[-1])
    holding.run("11:00").ok()
    assert not holding.books.positions


def test_a_stop_renewed_beside_the_owners_buy_keeps_its_floor(holding):
    holding.set_price("AAPL", 220)
    holding.set_price("AAPL", 205)
    holding.at("2026-05-26 10:00").books.manual("buy", "AAPL", 5, "limit", limit_price=150)
    holding.run().ok()
    old, new = holding.orders("sell")
    assert new.stop_price >= old.stop_price == 198
    assert holding.books.covered("AAPL") == 24


def test_shares_below_their_floor_keep_a_stop_while_the_owners_buy_bars_their_sale(holding):
    holding.set_price("AAPL", 220)
    holding.books.open_orders()[0].status = "canceled"
    holding.set_price("AAPL", 195)
    holding.books.manual("buy", "AAPL", 5, "limit", limit_price=150)
    for when in ("11:00", "12:00"):
        holding.run(when)
        assert holding.books.covered("AAPL") == 24
    assert not holding.alpaca.asked("DELETE *")


def test_a_suspended_stop_raises_an_alert(holding):
    holding.books.open_orders()[0].status = "suspended"
    holding.run()
    assert holding.alerts() == ["STOP_UNCONFIRMED"]


def test_a_spread_that_is_wide_for_a_moment_is_quoted_again(desk):
    desk.run("08:00").ok()
    desk.at("09:35").market.set_quote("AAPL", 190, 200)
    desk.market.spreads["AAPL"] = 10
    desk.alpaca.on("GET /v2/stocks/quotes/latest", lambda _: desk.set_price("AAPL", 200), done=True)
    desk.run().ok()
    assert desk.books.positions == {"AAPL": 24}


def test_research_after_the_close_is_for_the_next_session(make_desk):
    desk = make_desk(rising=("AAPL", "JNJ"))
    desk.at("08:00").bullpen("propose", "--profile", "cautious", "--symbols", "AAPL").ok()
    ran = desk.at("16:18").bullpen("propose", "--profile", "cautious", "--symbols", "JNJ", "--json").ok()
    assert ran.json["plan"]["day"] == "2026-03-03"
    desk.run("16:20").ok()
    assert len(desk.events("Researched")) == 1
    desk.run("Tue 09:35").ok()
    assert list(desk.books.positions) == ["JNJ"]


def test_a_months_first_day_shows_its_change(holding):
    holding.run("2026-03-31 16:20").ok()
    holding.at("2026-04-01 12:00").set_price("AAPL", 201)
    holding.run("16:20").ok()
    before, last = holding.events("DayClosed")[-2:]
    change = Decimal(last["equity"]) - Decimal(before["equity"])
    assert change > 0
    assert f"+${change}" in holding.journal().replace("\\", "")


def test_recorded_prices_go_to_a_local_remote_but_never_start_a_hosted_desks_ledger(live, tmp_path):
    recorded = RecordedDesk(tmp_path / "other", write_folder(tmp_path / "data", {"AAA": rising(), "SPY": flat()}), DAY)
    recorded.owner = live.fresh_clone()
    url = git(recorded.owner, "remote", "get-url", "origin").strip()
    git(recorded.owner, "config", f"url.{url}.insteadOf", "https://forge.example/desk")
    git(recorded.owner, "remote", "set-url", "origin", "https://forge.example/desk")
    ran = recorded.run("09:35")
    assert (ran.code, "simulated ledger" in ran.err) == (2, True)
    for when in ("09:35", "09:40"):
        recorded.owner = live.fresh_clone()
        recorded.run(when).ok()
    assert [fill["reason"] for fill in live.events("Filled")] == ["entry"]


def test_a_dry_run_on_recorded_prices_needs_no_remote(live, tmp_path):
    clone, data = live.fresh_clone(), write_folder(tmp_path / "data", {"AAA": rising(), "SPY": flat()})
    live.hub.disconnect(clone)
    arguments = ("--profile", "cautious", "--desk", clone, "--data", data, "--now", f"{DAY}T08:00", "--json")
    assert bullpen("propose", "--dry-run", *arguments).ok().json["plan"]["intents"][0]["symbol"] == "AAA"
    assert "git fetch failed" in bullpen("propose", *arguments).err


def test_a_mistake_in_the_lease_setting_stops_a_run_but_not_a_halt(live):
    live.edit({"policy/git.toml": 'version = 1\nlease_refs = "refs/heads/"\n'})
    for ran in (live.run("09:35"), live.bullpen("check")):
        assert (ran.code, "git.toml:2" in ran.out + ran.err) == (2, True)
    assert not live.orders()
    live.bullpen("halt").ok()
    assert "STATUS: RISK_OFF" in live.read("memory/control.md")


def test_a_buy_refused_during_an_outage_of_corporate_actions_is_tried_again(make_desk):
    desk = make_desk()
    desk.run("08:00").ok()
    desk.alpaca.fail("GET /v1/corporate-actions", times=99)
    assert [violation["code"] for violation in desk.run("09:35").ok().json["violations"]] == ["SPLIT_PENDING"]
    desk.alpaca.heal()
    desk.run("10:30").ok()
    assert [fill["symbol"] for fill in desk.events("Filled")] == ["AAPL"]
