"""A crypto profile on the stand-in testnet, through `bullpen run`."""

from datetime import timedelta
from decimal import Decimal

import pytest

from bot.core.money import round_down
from tests.support.binance import HOST
from tests.support.binance_rig import BinanceDesk
from tests.support.proxy import Response

ETH, STEP = "ETH-USD", Decimal("0.0001")


@pytest.fixture
def desk(tmp_path, proxy):
    return BinanceDesk(tmp_path, proxy)


def assert_bought_once_and_covered(desk):
    (buy,), (stop,) = desk.orders("limit"), desk.orders("trailing_stop")
    assert (buy.status, stop.status, stop.trail_pct) == ("filled", "working", 18)
    assert buy.qty % 1 and not buy.qty % STEP
    assert desk.held() == {ETH: stop.qty} == {ETH: round_down(buy.qty * Decimal("0.999"), STEP)}


def test_a_weekend_buys_a_fraction_marks_utc_days_and_is_reviewed_after_sunday(desk):
    desk.host_error = timedelta(minutes=3)
    assert desk.run("00:40").ok().json["done"] == ["premarket", "open"]
    assert_bought_once_and_covered(desk)
    desk.set_price(ETH, 2010)
    assert "weekly" not in desk.run("00:21", day=1).ok().json["done"]
    assert "weekly" in desk.run("00:21", day=2).ok().json["done"]
    closes = desk.events("DayClosed")
    assert [(close["day"], Decimal(close["prices"][ETH])) for close in closes] == [
        ("2026-03-07", 2010),
        ("2026-03-08", 2010),
    ]
    assert Decimal(closes[0]["benchmark_close"]) == 60_000
    assert (desk.alerts(), len(desk.orders())) == ([], 2)  # The gifts were neither sold nor protected.


@pytest.mark.parametrize(
    "answer",
    [None, Response(504, "Gateway time-out"), *(Response(400, {"code": code, "msg": "?"}) for code in (-1006, -1007))],
    ids=["silence", "504", "-1006", "-1007"],
)
def test_a_time_out_after_a_fill_buys_once_though_reads_lag_and_the_id_is_free_again(desk, answer):
    desk.binance.fail("POST order", answer, done=True)
    desk.binance.lag_s = 8
    desk.run("00:40").ok()
    desk.run("00:45").ok()
    assert_bought_once_and_covered(desk)


def test_a_wipe_archives_the_ledger_and_starts_a_new_one_each_time(desk):
    accounts = []
    for day in (0, 1):
        desk.run("00:40", day).ok()
        assert_bought_once_and_covered(desk)
        accounts += [event["account"] for event in desk.events("AccountOpened")]
        desk.wipe()
        desk.run("23:45", day).ok()
        assert (desk.held(), desk.orders(), desk.alerts()) == ({}, [], ["ACCOUNT_CHANGED"])
        assert "wipes its testnet" in desk.events("AlertRaised")[0]["text"]
    archive = desk.root / "memory/crypto/archive"
    assert {folder.name for folder in archive.iterdir()} == set(accounts) and len(set(accounts)) == 2
    assert all("Filled" in (archive / account / "ledger/2026-03.jsonl").read_text() for account in accounts)


def test_neither_a_lagging_nor_a_failed_read_is_taken_for_a_wipe(desk):
    desk.run("00:40").ok()
    desk.binance.fail("GET myTrades", Response(200, []))
    desk.run("01:00").ok()
    desk.binance.fail("GET myTrades", Response(503, ""), times=3)
    assert desk.run("02:00").code == 1
    assert not (desk.root / "memory/crypto/archive").exists()


def test_a_loss_cut_closes_the_position_whatever_the_fee_left_over(desk):
    desk.run("00:40").ok()
    desk.set_price(ETH, 1740)
    desk.run("03:00").ok()
    assert [event["reason"] for event in desk.events("PositionClosed")] == ["loss_cut"]
    assert (desk.held(), desk.alerts()) == ({}, [])


def test_an_overloaded_testnet_is_no_reason_to_sell(desk):
    desk.run("00:40").ok()
    (stop,) = desk.binance.exchange.live.values()
    desk.binance.exchange.cancel(stop.order.id)
    desk.binance.fail("POST order", Response(400, {"code": -1008, "msg": "Overloaded."}), times=3)
    desk.run("03:00").ok()
    assert not desk.orders("market")
    assert desk.held() == {ETH: desk.orders("trailing_stop")[-1].qty}


def leave_dust(desk):
    """The stop runs out of buyers, and leaves two dollars' worth."""
    exchange = desk.binance.exchange
    (stop,) = exchange.live.values()
    exchange._fill(stop, stop.order.qty - 10 * STEP)
    exchange.end(stop)


def test_dust_neither_keeps_its_coin_from_being_bought_again_nor_binds_it_to_the_old_floor(desk):
    with (desk.root / "policy/profiles/crypto.toml").open("a") as profile:
        profile.write("cooldown_days = 0\n")
    desk.run("00:40").ok()
    desk.binance.set_price(ETH, 2600)
    leave_dust(desk)
    desk.clock.sleep(60)
    desk.binance.set_price(ETH, 2000)
    desk.run("00:40", day=1).ok()
    assert [order.type for order in desk.orders()] == ["limit", "trailing_stop"] * 2
    assert (desk.held(), desk.alerts()) == ({ETH: desk.orders()[-1].qty}, [])


def test_dust_raises_no_alert_and_starts_no_exit(desk):
    desk.run("00:40").ok()
    leave_dust(desk)
    desk.set_price(ETH, 1600)
    for when in ("03:00", "04:00"):
        desk.run(when).ok()
    assert (desk.held(), desk.alerts(), desk.events("ExitStarted")) == ({ETH: 10 * STEP}, [], [])


def test_the_owners_trades_in_gifts_move_cash_and_leave_our_position_and_stop_alone(desk):
    desk.run("00:40").ok()
    held = desk.held()
    desk.binance.trade_by_hand(ETH, "sell", Decimal(20))
    desk.binance.trade_by_hand("BTC-USD", "buy", Decimal("0.1"))
    desk.run("01:00").ok()
    assert (desk.held(), desk.alerts(), len(desk.orders())) == (held, [], 4)
    assert [event["kind"] for event in desk.events("CashMoved")] == ["transfer", "transfer"]


def test_no_buy_while_the_testnets_price_is_far_from_the_real_one(desk):
    desk.binance.set_price(ETH, 1900)
    desk.run("00:40")
    assert desk.orders() == []
    assert {each["code"] for verdict in desk.events("BuyJudged") for each in verdict["violations"]} == {"VENUE_DRIFT"}
    desk.binance.set_price(ETH, 1990)
    desk.run("01:40").ok()
    assert_bought_once_and_covered(desk)


def test_a_451_is_reported_plainly_and_nothing_else_is_tried(desk, proxy):
    desk.binance.fail("", Response(451, {"code": 0, "msg": "Service unavailable from a restricted location"}), times=9)
    result = desk.run("00:40")
    assert result.code == 1 and "does not serve this host's location" in result.json["error"]
    assert ([request.host for request in proxy.requests], proxy.refused) == ([HOST], [])
    assert desk.events("AccountOpened") == []


def test_a_profile_with_a_history_on_binance_fails_without_its_keys(desk, proxy):
    desk.run("00:40").ok()
    desk.env = {
        "ALPACA_API_KEY_ID": "a-key-id",
        "ALPACA_API_SECRET_KEY": "a-secret",
        "ALPACA_EXPECTED_ACCOUNT_ID": "PA1",
    }
    result = desk.run("01:40")
    assert result.code == 1 and "CRYPTO_BINANCE_TESTNET_API_KEY" in str(result.json)
    assert (proxy.refused, [event["venue"] for event in desk.events("AccountOpened")]) == ([], ["binance"])


def test_doctor_asks_for_no_earnings_date_and_finds_that_a_coin_could_be_bought(desk):
    findings = {each["check"]: each["state"] for each in desk.bullpen("doctor").json["profiles"]["crypto"]}
    assert findings["buying"] == findings["prices"] == findings["spreads"] == "ok"
    assert "earnings" not in findings and "fail" not in findings.values()
