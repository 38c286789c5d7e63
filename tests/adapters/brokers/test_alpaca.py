import json
import math
from datetime import date, timedelta
from decimal import Decimal

import pytest

from bot.adapters.brokers import alpaca, alpaca_wire
from bot.adapters.brokers.alpaca import AlpacaBroker, Settings
from bot.adapters.clocks import SimulatedClock
from bot.adapters.secrets import AlpacaKeys, BadSecrets
from bot.core.calendar import Calendar
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from bot.core.market import STOCKS
from bot.core.orders import Account, Position
from tests.support import alpaca_specs
from tests.support.alpaca import TRADING_HOST
from tests.support.alpaca_rig import DAY_S, HOUR_S, AlpacaRig, request
from tests.support.proxy import Request, Response

OPTION = "SPY261130P00721000"


@pytest.fixture
def rig(proxy):
    rig = AlpacaRig(proxy)
    rig.set_price("AAPL", 200)
    return rig


def protected(rig):
    rig.books.hold("AAPL", 10, 200)
    return rig.broker.submit(request("stop", "sell", 10, "trailing_stop", trail_pct=10))


def status(rig, order):
    return rig.broker.order_by_id(order.symbol, order.id).status


def test_the_account_is_verified_first_and_once(rig):
    rig.broker.submit(request("buy", "buy", 1))
    rig.broker.positions()
    rig.broker.identity()
    assert [asked.path for asked in rig.alpaca.requests] == ["/v2/account", "/v2/orders", "/v2/positions"]


def test_the_id_and_the_number_give_one_identity(rig):
    by_id = AlpacaBroker(AlpacaKeys(rig.books.key_id, rig.books.secret_key, rig.books.id.upper()), rig.clock)
    assert by_id.identity() == rig.broker.identity()


def test_a_wrong_account_gets_no_other_request_and_is_not_named(rig):
    broker = AlpacaBroker(AlpacaKeys(rig.books.key_id, rig.books.secret_key, "PA0OTHER"), rig.clock)
    for call in (broker.identity, broker.positions, lambda: broker.submit(request("buy", "buy", 1))):
        with pytest.raises(BadSecrets, match="another account") as raised:
            call()
        assert rig.books.number not in str(raised.value)
    assert {asked.path for asked in rig.alpaca.requests} == {"/v2/account"}


def test_a_reset_account_refuses_the_old_keys_and_has_a_new_identity(rig):
    before = rig.broker.identity()
    rig.alpaca.reset()
    with pytest.raises(BadSecrets, match="reset"):
        AlpacaBroker(rig.keys, rig.clock).identity()
    assert AlpacaBroker(AlpacaKeys(*rig.alpaca.books.env().values()), rig.clock).identity() != before


def test_an_account_body_may_gain_and_lose_fields(rig):
    rig.books.account_fields = {"novelty": {"a": 1}, "crypto_status": "NEW", "buying_power": None, "multiplier": None}
    assert rig.broker.account() == Account(100_000, 100_000, 100_000, blocked=False)


@pytest.mark.parametrize(
    "fields", [{"trading_blocked": True}, {"trade_suspended_by_user": True}, {"status": "LIMITED"}]
)
def test_a_blocked_account_says_so(rig, fields):
    rig.books.account_fields = fields
    assert rig.broker.account().blocked


@pytest.mark.parametrize(
    "answer", [Response(500), Response(404), Response(200, {}), Response(200, "<html>"), Response(200, [{"qty": "1"}])]
)
def test_failed_positions_are_never_an_empty_book(rig, answer):
    rig.alpaca.on("GET /v2/positions", lambda _: answer, times=math.inf)
    with pytest.raises(Unavailable):
        rig.broker.positions()


def test_a_404_page_from_a_gateway_is_not_an_absent_order(rig):
    rig.alpaca.on("GET /v2/orders:*", lambda _: Response(404, "<html>Not Found</html>"))
    with pytest.raises(Unavailable):
        rig.broker.order("AAPL", "buy")


def test_foreign_short_and_unpriced_positions_are_all_reported(rig):
    for symbol, qty, price in ((OPTION, 2, 9.41), ("BTC/USD", 0.5, 60_000), ("F", -3, 12), ("GONE", 4, 7)):
        rig.books.hold(symbol, qty, price)
    del rig.market.prices["GONE"]
    assert list(rig.broker.positions().values()) == [
        Position(OPTION, 2, 941, 941, "options"),
        Position("BTC-USD", Decimal("0.5"), 60_000, 60_000, "crypto"),
        Position("F", -3, 12, 12, "stocks"),
        Position("GONE", 4, 7, None, "stocks"),
    ]


def test_a_coin_can_be_sold_under_our_spelling(rig):
    rig.books.hold("BTC/USD", 0.5, 60_000)
    assert rig.broker.asset("BTC-USD").market == "crypto"
    assert rig.broker.submit(request("flat", "sell", "0.5", symbol="BTC-USD")).symbol == "BTC-USD"
    assert rig.books.positions == {}


def test_an_inactive_asset_is_not_tradable(rig):
    rig.market.assets["AAPL"] = {"status": "inactive"}
    assert not rig.broker.asset("AAPL").tradable


def test_open_orders_are_paged_to_the_end(rig, monkeypatch):
    monkeypatch.setattr(alpaca, "ORDERS_A_PAGE", 25)
    placed = [rig.books.manual("buy", "AAPL", 1, "limit", limit_price=100).id for _ in range(60)]
    assert [order.id for order in rig.broker.open_orders()] == placed


def test_an_unknown_status_is_unresolved_and_an_order_for_a_sum_is_readable():
    row = {"id": "1", "client_order_id": "x", "symbol": "F", "side": "buy", "type": "vwap", "status": "pending_review"}
    order = alpaca_wire.order(row | {"qty": None, "notional": "50", "filled_qty": "0"})
    assert (order.status, order.type, order.open_qty) == ("pending", "vwap", 0)


@pytest.mark.parametrize("answer", [504, None, 200])
def test_an_order_whose_answer_is_lost_is_sent_once_and_found_by_id(rig, answer):
    rig.alpaca.fail("POST /v2/orders", answer, done=True)
    with pytest.raises(OutcomeUnknown):
        rig.broker.submit(request("buy", "buy", 5))
    assert len(rig.alpaca.asked("POST *")) == 1
    assert rig.broker.order("AAPL", "buy").filled_qty == 5


def test_reads_can_trail_an_order_whose_id_is_already_taken(rig):
    rig.books.lag_reads(5)
    rig.broker.submit(request("buy", "buy", 5))
    assert (rig.broker.order("AAPL", "buy"), rig.broker.positions()) == (None, {})
    with pytest.raises(OutcomeUnknown, match="unique"):
        rig.broker.submit(request("buy", "buy", 5))
    rig.clock.sleep(5)
    assert rig.broker.positions()["AAPL"].qty == 5


def test_a_wash_trade_and_a_sub_penny_price_are_rejections(rig):
    protected(rig)
    rig.broker.submit(request("exempt", "buy", 1, "limit", limit_price=201))
    rig.books.trailing_stops_wash = True
    with pytest.raises(Rejected, match="wash trade"):
        rig.broker.submit(request("top-up", "buy", 1, "limit", limit_price=201))
    with pytest.raises(Rejected, match="sub-penny"):
        rig.broker.submit(request("fine", "buy", 1, "limit", limit_price="200.123"))


def test_a_sale_with_no_shares_is_refused_even_before_shorting_is_turned_off(rig):
    assert rig.broker.settings() == Settings(shorting=True, margin_multiplier=4)
    with pytest.raises(Rejected, match="position intent"):
        rig.broker.submit(request("short", "sell", 3))
    assert [rig.broker.turn_shorting_off() for _ in range(2)] == [True, False]
    assert not rig.broker.settings().shorting


def test_pieces_fill_over_time_and_a_cancel_keeps_them(rig):
    rig.books.fill_in_pieces("AAPL", (0, 10), (240, 5))
    order = rig.broker.submit(request("buy", "buy", 30, "limit", limit_price=201))
    assert (order.status, rig.broker.order("AAPL", "buy").filled_qty) == ("pending", 10)
    rig.clock.sleep(240)
    rig.broker.cancel(order)
    assert (status(rig, order), rig.broker.order("AAPL", "buy").filled_qty) == ("cancelled", 15)


def test_an_accepted_order_can_still_be_rejected(rig):
    rig.books.pending_new_s = 2
    rig.books.late_rejections.add("AAPL")
    stop = protected(rig)
    assert status(rig, stop) == "pending"
    rig.clock.sleep(2)
    assert status(rig, stop) == "rejected"


def test_a_stuck_cancel_is_not_final_and_still_holds_the_shares(rig):
    rig.books.stuck_cancels.add("AAPL")
    rig.broker.cancel(stop := protected(rig))
    rig.clock.sleep(DAY_S)
    assert [order.status for order in rig.broker.open_orders()] == ["cancelling"]
    with pytest.raises(Rejected, match="insufficient qty"):
        rig.broker.submit(request("sell", "sell", 10))
    rig.books.stuck_cancels.clear()
    assert status(rig, stop) == "cancelled"


def test_a_stop_can_fill_after_its_cancel_is_accepted(rig):
    rig.books.fills_on_cancel.add("AAPL")
    rig.broker.cancel(stop := protected(rig))
    assert (status(rig, stop), rig.broker.positions()) == ("filled", {})


def test_a_stop_ends_when_it_says_it_will(rig):
    stop = protected(rig)
    assert timedelta(days=87) < stop.expires_at - rig.clock.now() < timedelta(days=91)
    rig.clock.moment = stop.expires_at
    assert status(rig, stop) == "cancelled"


def test_a_stop_edited_on_alpacas_site_is_still_ours(rig):
    stop = protected(rig)
    successor = rig.books.edit(rig.books.orders[-1], trail_percent=Decimal(5))
    assert status(rig, stop) == "cancelled"
    for order in (*rig.broker.open_orders(), rig.broker.order("AAPL", "stop")):
        assert (order.id, order.client_id, order.stop_price) == (successor.id, "stop", 190)


def test_an_order_after_the_close_is_queued(rig):
    rig.clock.sleep(7 * HOUR_S)
    assert protected(rig).status == "queued"


def test_the_rate_limit_is_waited_out(rig):
    rig.alpaca.requests_a_minute = 3
    assert [rig.broker.positions() for _ in range(8)] == [{}] * 8
    assert len(rig.alpaca.requests) == 1 + 8  # None was refused, and so none was repeated.


def test_the_calendar_and_clock_are_read_in_new_york_time(rig):
    first, last = date(2026, 10, 28), date(2026, 11, 30)  # A clock change, a holiday and a half day.
    assert rig.broker.sessions(first, last) == list(Calendar(STOCKS).sessions(first, last))
    assert rig.broker.server_time() == rig.clock.now()


def test_the_brokers_clock_wins_and_is_counted_down_but_never_past_the_close(rig):
    slow = SimulatedClock(rig.clock.now())
    broker, left = AlpacaBroker(rig.keys, slow), []
    rig.clock.sleep(6 * HOUR_S - 5)
    for _ in range(3):
        left.append(broker.seconds_to_close())
        slow.sleep(3)
        rig.clock.sleep(3)
    assert (left, len(rig.alpaca.asked("GET /v2/clock"))) == ([5, 2, None], 2)


def recorded(specs, name):
    return json.loads((specs / "responses" / f"alpaca-{name}.json").read_bytes())


def test_recorded_answers_are_read(rig, specs):
    for path, name in (("", "account"), ("/portfolio/history", "portfolio-history-1D")):
        rig.alpaca.on(f"GET /v2/account{path}", lambda _, name=name: Response(200, recorded(specs, name)))
    rig.clock.sleep(200 * DAY_S)
    broker = AlpacaBroker(AlpacaKeys(rig.books.key_id, rig.books.secret_key, "PA0000000000"), rig.clock)
    assert broker.account() == Account(Decimal("96886.08"), Decimal("99728.08"), Decimal("99839.08"))
    history = broker.history()
    assert history.daily_equity[-1] == (date(2026, 9, 10), Decimal("99839.08"))
    rig.alpaca.on("GET /v2/account/activities", lambda _: Response(200, recorded(specs, "activities-fill")))
    assert [(fill.side, fill.price) for fill in broker.activities(history.cursor)] == [("sell", 941), ("buy", 740)]


def test_of_the_recorded_errors_only_a_taken_id_is_unknown(rig, specs):
    for error in recorded(specs, "errors"):
        rig.alpaca.on("POST /v2/orders", lambda _, error=error: Response(error["http_status"], error["body"]))
        with pytest.raises(OutcomeUnknown if error["case"].startswith("duplicate") else Rejected) as raised:
            rig.broker.submit(request("buy", "buy", 1))
        assert error["body"]["message"] in str(raised.value)


def test_every_status_in_the_spec_is_final_only_if_it_is(specs):
    spec = json.loads((specs / alpaca_specs.FILES[TRADING_HOST]).read_bytes())
    row = {"id": "1", "client_order_id": "x", "symbol": "F", "side": "buy", "type": "limit", "filled_qty": "0"}
    statuses = spec["components"]["schemas"]["OrderStatus"]["enum"]
    final = {
        s for s in statuses if alpaca_wire.order(row | {"status": s}).status in ("filled", "cancelled", "rejected")
    }
    assert final == {"filled", "canceled", "expired", "rejected", "replaced"}


@pytest.mark.parametrize(
    ("method", "target", "sent", "answer"),
    [
        ("GET", "/v2/orders?page=2", b"", None),
        ("GET", "/v2/account/activities?page_size=101", b"", None),
        ("POST", "/v2/orders", b'{"symbol": "F", "qty": 1, "side": "buy", "type": "market"}', None),
        ("GET", "/v2/positions", b"", [{"symbol": "F"}]),
    ],
)
def test_the_spec_check_can_fail(specs, method, target, sent, answer):
    with pytest.raises(AssertionError):
        alpaca_specs.check(specs, Request(TRADING_HOST, method, target, {}, sent), answer)
