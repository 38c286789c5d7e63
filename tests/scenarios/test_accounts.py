"""Adopting, resetting and swapping an account, and the owner's lines in control.md."""

from datetime import date
from decimal import Decimal

import pytest

from bot.adapters.stores.folder import FolderStore
from bot.core.ids import account_hash
from tests.support.alpaca_market import DAY

PROFILE = "policy/profiles/cautious.toml"


def open_alerts(ran):
    return {alert["code"]: alert for alert in ran.json["alerts"]}


def archive_of(books):
    return account_hash("alpaca", books.id)


def test_an_account_is_adopted_with_its_holdings_orders_and_history(desk):
    books = desk.books
    books.hold("JNJ", 50, 150)
    books.hold("KO", 10, 190)
    desk.market.set_history("JNJ", [150] * 3)
    own_stop = books.manual("sell", "JNJ", 20, "stop", stop_price=100)
    books.daily_equity[desk.today() - 10 * DAY] = Decimal(120_000)
    desk.control("STATUS: RISK_OFF", "MANAGE: cautious ALL")
    ran = desk.run("09:35").ok()
    assert set(open_alerts(ran)) == {"FOREIGN_ORDER", "DRAWDOWN_BREAKER"}
    assert own_stop.is_open
    assert desk.events("Filled") == []
    desk.assert_books_agree()


def test_reset_high_water_lifts_the_drawdown_breaker(desk):
    desk.books.daily_equity[desk.today() - 10 * DAY] = Decimal(120_000)
    remedy = open_alerts(desk.run("09:35").ok())["DRAWDOWN_BREAKER"]["text"].split("`")[1]
    assert not desk.orders()
    desk.control("STATUS: ACTIVE", remedy)
    assert not open_alerts(desk.run("Tue 09:35").ok())
    assert desk.books.positions == {"AAPL": 24}


def test_an_ack_accepts_the_brokers_cash_once_and_buying_resumes(desk):
    desk.run("08:00").ok()
    desk.books.cash -= 50
    alert = open_alerts(desk.run("09:35").ok())["CASH_MISMATCH"]
    assert not desk.orders()
    desk.control("STATUS: ACTIVE", f"ACK: cautious {alert['id']}")
    assert not open_alerts(desk.run("10:00").ok())
    assert desk.books.positions == {"AAPL": 24}
    desk.assert_books_agree()
    desk.books.cash -= 50
    assert "CASH_MISMATCH" in open_alerts(desk.run("10:30").ok())


def test_an_ack_accepts_shares_that_arrived_without_a_fill(holding):
    holding.books.positions["AAPL"] += 6
    alert = open_alerts(holding.run().ok())["POSITION_MISMATCH"]
    holding.control("STATUS: ACTIVE", f"ACK: cautious {alert['id']}")
    assert not open_alerts(holding.run("10:30").ok())
    holding.assert_books_agree()


def test_a_reset_account_starts_a_new_ledger_and_the_old_one_is_archived_whole(live):
    live.run("09:35").ok()
    old, home = live.books, live.main() / "memory" / "cautious"
    before = {file.relative_to(home): file.read_bytes() for file in home.rglob("*.*")}
    live.alpaca.reset(50_000)
    alert = open_alerts(live.run("10:00").ok())["ACCOUNT_CHANGED"]
    assert f"memory/cautious/archive/{archive_of(old)}" in alert["text"]
    shelf = live.main() / "memory" / "cautious" / "archive" / archive_of(old)
    assert {file.relative_to(shelf): file.read_bytes() for file in shelf.rglob("*.*")} == before
    assert [event["cash"] for event in live.events("AccountOpened")] == ["50000"]
    assert live.books.positions == {"AAPL": 12}  # From research of its own, not the old account's plan.
    live.assert_books_agree()
    read = ("--profile", "cautious", "--json", "--archive")
    assert live.bullpen("ledger", "verify", *read, archive_of(old)).ok().json["events"] > 10
    assert Decimal(live.bullpen("ledger", "show", *read, archive_of(old)).json["cash"]) == old.cash
    assert archive_of(old) in live.bullpen("ledger", "show", *read, "nothing").err
    assert not open_alerts(live.run("Tue 16:20").ok())


def test_going_back_to_an_account_takes_up_its_own_ledger_again(holding):
    first, second = holding.books, holding.alpaca.open_account()
    holding.env = second.env()
    holding.run().ok()
    holding.set_price("AAPL", 170)
    holding.env = {}
    assert "back from the archive" in open_alerts(holding.run("11:00").ok())["ACCOUNT_CHANGED"]["text"]
    assert [fill["reason"] for fill in holding.events("Filled")] == ["entry", "stop"]
    assert [folder.parent.name for folder in holding.owner.glob("**/archive/*/ledger") if any(folder.iterdir())] == [
        archive_of(second)
    ]
    holding.assert_books_agree(books=first)


@pytest.mark.parametrize("deletions", [0, 3, 6, 7])
def test_archiving_that_is_cut_short_loses_nothing(make_desk, monkeypatch, deletions):
    desk = make_desk(day=date(2026, 2, 27))
    desk.run("09:35").ok()
    desk.run("Mon 09:35").ok()
    old, events, allowed = desk.books, len(desk.events()), iter(range(deletions))
    desk.alpaca.reset()

    def delete(store, path):
        if next(allowed, None) is None:
            raise OSError("the disk is gone")
        (store.root / path).unlink()

    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "delete", delete)
        assert desk.run().code == 1
    desk.run().ok()
    verified = desk.bullpen("ledger", "verify", "--profile", "cautious", "--json", "--archive", archive_of(old))
    assert verified.ok().json["events"] == events
    desk.assert_books_agree()


def test_a_reset_whose_secrets_were_not_updated_changes_nothing(holding):
    stale, events = holding.books.env(), holding.events()
    holding.alpaca.reset()
    for left in (stale, {"ALPACA_EXPECTED_ACCOUNT_ID": stale["ALPACA_EXPECTED_ACCOUNT_ID"]}):
        holding.env = left
        assert holding.run().code == 1
    assert holding.events() == events


def test_a_profile_on_alpaca_never_drops_to_the_local_broker(holding):
    ran = holding.run(keys=False)
    assert ran.code == 1
    assert "ALPACA_API_KEY_ID" in ran.err
    assert not (holding.owner / "memory/cautious/broker.json").exists()


def test_the_local_broker_runs_forward_on_live_prices_and_then_hands_over_to_alpaca(live):
    live.replace(PROFILE, 'broker = "auto"', 'broker = "local"')
    live.run("09:35").ok()
    live.at("11:00").set_price("AAPL", 220)
    live.at("14:00").set_price("AAPL", 197)
    live.at("15:00").set_price("AAPL", 210)
    live.run("16:20").ok()
    assert [(fill["side"], fill["reason"]) for fill in live.events("Filled")] == [("buy", "entry"), ("sell", "stop")]
    assert len(live.events("DayClosed")) == 1
    assert not live.alpaca.asked("POST *")

    live.replace(PROFILE, 'broker = "local"', 'broker = "auto"')
    assert "ACCOUNT_CHANGED" in open_alerts(live.run("Tue 08:00").ok())
    assert [event["venue"] for event in live.events("AccountOpened")] == ["alpaca"]
    assert f"memory/cautious/archive/{account_hash('local', 'cautious')}/broker.json" in live.hub.files()
    assert "memory/cautious/broker.json" not in live.hub.files()
