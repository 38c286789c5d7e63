from decimal import Decimal
from unittest.mock import patch

import pytest

from bot.adapters.brokers import binance_api, binance_trades
from bot.adapters.secrets import BadSecrets
from bot.core.errors import OutcomeUnknown, Rejected, Unavailable
from tests.support.alpaca_rig import DAY_S, request
from tests.support.binance import KEY, SECRET, ms
from tests.support.binance_rig import ENV, KEYS, BinanceRig
from tests.support.proxy import Response

ETH = "ETH-USD"


@pytest.fixture
def rig(proxy):
    return BinanceRig(proxy, fee="0.001")


def send(rig, client_id, side, qty, type="market", **prices):
    return rig.broker.submit(request(client_id, side, qty, type, ETH, **prices))


def official_signature(query):
    from binance_common.configuration import ConfigurationRestAPI
    from binance_common.utils import encoded_string, get_signature

    return get_signature(ConfigurationRestAPI(api_key=KEY, api_secret=SECRET), encoded_string(query))


def test_an_order_is_sent_and_signed_byte_for_byte_as_the_official_sdk_does_it(rig, proxy):
    from binance_common.configuration import ConfigurationRestAPI
    from binance_common.constants import SPOT_REST_API_TESTNET_URL
    from binance_sdk_spot.spot import Spot

    ours = send(rig, "bp0123abcd-260307-ETH-USD-b1", "buy", "1.5", "limit", limit_price="200.6")
    sdk = Spot(config_rest_api=ConfigurationRestAPI(KEY, SECRET, base_path=SPOT_REST_API_TESTNET_URL)).rest_api
    with patch("binance_common.utils.get_timestamp", lambda: ms(rig.clock.now())):
        order = {"time_in_force": "GTC", "quantity": 1.5, "price": 200.6, "new_client_order_id": ours.client_id}
        sdk.new_order("ETHUSDT", "BUY", "LIMIT", **order, strategy_id=2_855_736, new_order_resp_type="RESULT")
    first, second = (each.target for each in proxy.requests if each.method == "POST")
    assert first == second and "&signature=" in first
    assert [ticket.order.status for ticket in rig.binance.exchange.tickets.values()] == ["filled", "filled"]


@pytest.mark.parametrize("symbol", ["ETHUSDT", "币安人生USDT", "A B/C+&=~"])
def test_signatures_cover_the_percent_encoded_query_as_the_official_sdks_do(rig, symbol):
    signed = dict(binance_api.Testnet(KEYS, rig.clock).signed({"symbol": symbol, "limit": 5}))
    assert signed.pop("signature") == official_signature(signed)


def test_the_stand_in_is_held_to_the_official_spec(rig, proxy, specs):
    rig.binance.get_time = lambda _: {"serverTime": "noon"}
    with pytest.raises(Unavailable):
        rig.broker.testnet.server_time()
    assert "breaks the spec" in str(proxy.crashes[0])
    proxy.crashes.clear()


def test_fees_in_the_coin_leave_whole_steps_and_the_parts_add_up_over_buys(rig, monkeypatch):
    monkeypatch.setattr(binance_trades, "PAGE", 2)
    cursor = rig.broker.history().cursor
    for number in range(5):
        send(rig, f"buy{number}", "buy", "0.1234")
    fresh = rig.connect()
    fills = fresh.activities(cursor)
    assert fresh.positions()[ETH].qty == sum(fill.qty - fill.fee_qty for fill in fills) == Decimal("0.6163")


def test_a_cancelled_order_is_still_found_by_its_id_from_another_host(rig):
    order = send(rig, "bp0123abcd-260307-ETH-USD-b1", "buy", 1, "limit", limit_price="100")
    rig.broker.cancel(order)
    for found in (rig.connect().order(ETH, order.client_id), rig.connect().order_by_id(ETH, order.id)):
        assert (found.id, found.client_id, found.status) == (order.id, order.client_id, "cancelled")


def test_a_sale_whose_trades_are_not_listed_yet_is_not_made_again_out_of_the_gifts(rig):
    send(rig, "buy", "buy", 1)
    held = rig.broker.positions()[ETH].qty
    assert send(rig, "sale", "sell", held).status == "filled"
    rig.binance.get_myTrades = lambda _: []
    with pytest.raises(Rejected, match="only 0 ETH-USD are ours"):
        send(rig, "again", "sell", held)


def test_old_trades_are_not_repeated_once_the_ledger_would_have_forgotten_them(rig):
    cursor = rig.broker.history().cursor
    send(rig, "buy", "buy", 1)
    (fill,) = rig.broker.activities(cursor)
    rig.clock.sleep(6 * DAY_S)
    assert rig.broker.activities(fill.id) == []


def test_a_gift_is_no_position_and_is_never_sold(rig):
    assert (rig.broker.positions(), rig.broker.account().equity) == ({}, 100_000)
    with pytest.raises(Rejected, match="only 0 ETH-USD are ours"):
        send(rig, "sell", "sell", 1)


def test_a_stop_wider_than_the_venue_allows_is_sent_at_its_widest(rig):
    rig.binance.widest_trail_bps = 1500
    send(rig, "buy", "buy", 2)
    assert send(rig, "stop", "sell", 1, "trailing_stop", trail_pct=18).trail_pct == 15


def test_a_trailing_stops_level_counts_only_the_prices_since_it_was_placed(rig):
    send(rig, "buy", "buy", 2)
    for seconds, price in ((70, 300), (5, 200)):
        rig.clock.sleep(seconds)
        rig.set_price(ETH, price)
    rig.clock.sleep(5)
    send(rig, "stop", "sell", 1, "trailing_stop", trail_pct=10)
    for price in (210, 205):
        rig.clock.sleep(50 * DAY_S)
        rig.set_price(ETH, price)
    assert rig.connect().order(ETH, "stop").stop_price == 189


def test_a_broken_filter_is_a_refusal_in_binances_words(rig):
    with pytest.raises(Rejected, match="NOTIONAL"):
        send(rig, "buy", "buy", "0.001")


def test_after_a_429_it_keeps_silent_for_as_long_as_it_was_asked_to(rig):
    rig.binance.fail("POST order", Response(429, {"code": -1003, "msg": "Too much"}, {"Retry-After": 40}))
    start = rig.clock.now()
    with pytest.raises(OutcomeUnknown):
        send(rig, "buy", "buy", 1)
    assert rig.broker.order(ETH, "buy") is None
    assert (rig.clock.now() - start).total_seconds() == 40


def test_after_a_ban_nothing_more_is_sent(rig, proxy):
    rig.binance.fail("GET", Response(418, {"code": -1003, "msg": "Banned"}, {"Retry-After": 7200}))
    with pytest.raises(Unavailable, match="418"):
        rig.broker.open_orders()
    with pytest.raises(Rejected, match="limited this address"):
        send(rig, "buy", "buy", 1)
    assert len(proxy.requests) == 1


def test_wrong_keys_say_where_to_get_right_ones(rig):
    with pytest.raises(BadSecrets, match="Make an HMAC key"):
        binance_api.Testnet(binance_api.BinanceKeys(KEY, "another"), rig.clock).ask("account", {})


def test_two_profiles_cannot_share_a_key():
    with pytest.raises(BadSecrets, match="two profiles"):
        binance_api.binance_keys("crypto", ENV | {"COINS_BINANCE_TESTNET_API_KEY": KEY})
