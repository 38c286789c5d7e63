"""A hundred holdings are sold and a hundred others bought, under Alpaca's rate limit and with a real git remote."""

import math
from collections import Counter
from datetime import timedelta
from itertools import product

import pytest

from tests.support.live_portfolio import LivePortfolio

SYMBOLS = ["".join(letters) for letters in product("QZ", "ABCDEFGHIJ", "ABCDEFGHIJ")]
OLD, NEW = SYMBOLS[:100], SYMBOLS[100:]
LATENCY = timedelta(seconds=0.1)
STEPS = ("guard", "propose", "store", "execute")


@pytest.fixture
def make_desk(tmp_path, proxy, monkeypatch):
    monkeypatch.delenv("BULLPEN_SPECS", raising=False)  # Other tests hold these requests to the specs, which is slow.

    def make(*, stops=False):
        """It holds $1,000 of each old symbol, and from Tuesday its strategy wants the new ones."""
        desk = LivePortfolio(tmp_path, proxy, SYMBOLS)
        desk.follow(f"dict.fromkeys({OLD} if market.day.weekday() == 0 else {NEW}, 0.01)", "daily")
        for symbol in SYMBOLS:
            desk.set_price(symbol, 199)
        if stops:
            desk.with_stops()
        desk.run("09:35").ok()
        assert desk.held() == dict.fromkeys(OLD, 5)
        desk.run("16:20").ok()
        desk.at("Tue 09:35").alpaca.requests_a_minute = 200
        desk.alpaca.on("*", lambda _: setattr(desk, "moment", desk.moment + LATENCY), times=math.inf)
        return desk

    return make


def measured(desk, steps=()):
    """The minutes and the pushes of one wake-up, in which Alpaca never had to refuse a request."""
    log, start, known = desk.hub.folder / "pushes", desk.now(), len(desk.alpaca.requests)
    log.write_text("")
    desk.hub.hook("post-receive", f"echo push >> '{log}'")
    clone = desk.fresh_clone()
    for arguments in [("--step", step) for step in steps] or [()]:
        desk.run(None, *arguments, clone=clone).ok()
    minutes, pushes = (desk.now() - start) / timedelta(minutes=1), len(log.read_text().split())
    print(f"{minutes:.1f} minutes, {pushes} pushes, {len(desk.alpaca.requests) - known} requests")
    assert not desk.alpaca.throttled
    return minutes, pushes


@pytest.mark.parametrize("steps", [(), STEPS], ids=["whole", "in steps"])
def test_they_rebalance_within_ten_minutes_and_ten_pushes(make_desk, steps):
    desk = make_desk()
    minutes, pushes = measured(desk, steps)
    assert desk.held() == dict.fromkeys(NEW, 5) and desk.alerts() == []
    assert [order.side for order in desk.orders()[100:]] == ["sell"] * 100 + ["buy"] * 100
    assert minutes <= 10 and pushes <= 10


def test_orders_that_do_not_fill_are_tried_again_within_the_same_bounds(make_desk):
    desk = make_desk()
    for symbol in (*OLD[::10], *NEW[::10]):
        desk.books.fill_in_pieces(symbol, (0, 2))
    minutes, pushes = measured(desk)
    assert desk.held() == dict.fromkeys(NEW, 5) and not desk.books.open_orders() and desk.alerts() == []
    assert len(desk.orders()) == 100 + 200 + 20
    assert minutes <= 10 and pushes <= 10


def test_with_trailing_stops_each_new_holding_gets_its_stop_in_the_same_wake_up(make_desk):
    desk = make_desk(stops=True)
    minutes, pushes = measured(desk)
    assert desk.covered() == desk.held() == dict.fromkeys(NEW, 5)
    desk.assert_books_agree()
    assert minutes <= 10 and pushes <= 10


def test_a_hundred_stops_are_turned_on_and_off_in_a_few_pushes(make_desk):
    desk = make_desk().follow("None").with_stops()
    assert measured(desk)[1] <= 10 and desk.covered() == dict.fromkeys(OLD, 5)
    desk.at("10:30").limit("trailing_stop_pct", 10, '"off"')
    assert measured(desk)[1] <= 10 and not desk.books.open_orders()


@pytest.mark.parametrize("symbol", [OLD[40], NEW[40]], ids=["a sale", "a buy"])
def test_a_wake_up_that_is_killed_at_an_order_is_finished_by_the_next_in_batches(make_desk, symbol):
    desk = make_desk()
    desk.alpaca.requests_a_minute = None  # A process of its own would really wait.
    desk.kill_at("POST /v2/orders", done=True, only=lambda request: request.json()["symbol"] == symbol)
    desk.at("09:50").alpaca.requests_a_minute = 200
    minutes, pushes = measured(desk)
    assert desk.held() == dict.fromkeys(NEW, 5) and desk.alerts() == []
    assert Counter(order.symbol for order in desk.orders()[100:]) == Counter(SYMBOLS)
    assert minutes <= 10 and pushes <= 10
