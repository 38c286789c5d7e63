"""A hundred holdings are sold and a hundred others bought, under Alpaca's rate limit and with a real git remote."""

import json as jsonlib
import math
import shutil
from collections import Counter
from copy import deepcopy
from datetime import timedelta
from itertools import product
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
from requests.structures import CaseInsensitiveDict

from tests.support.git import git
from tests.support.live_portfolio import LivePortfolio
from tests.support.proxy import Proxy, Request

SYMBOLS = ["".join(letters) for letters in product("QZ", "ABCDEFGHIJ", "ABCDEFGHIJ")]
OLD, NEW = SYMBOLS[:100], SYMBOLS[100:]
LATENCY = timedelta(seconds=0.1)
STEPS = ("guard", "propose", "store", "execute")


@pytest.fixture(scope="module")
def monday(tmp_path_factory):
    """A desk that has bought $1,000 of each old symbol. From Tuesday its strategy wants the new ones."""
    with Proxy() as proxy, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.delenv("BULLPEN_SPECS", raising=False)  # Other tests hold these requests to the specs, slowly.
        proxy.route(monkeypatch)
        desk = LivePortfolio(tmp_path_factory.mktemp("monday"), proxy, SYMBOLS)
        desk.follow(f"dict.fromkeys({OLD} if market.day.weekday() == 0 else {NEW}, 0.01)", "daily")
        for symbol in SYMBOLS:
            desk.market.daily[symbol].clear()  # The strategy reads no history, which is slow to serve.
            desk.market.set_history(symbol, [199] * 5)
        desk.run("09:35").ok()
        assert desk.held() == dict.fromkeys(OLD, 5)
        desk.run("16:20").ok()
    return desk


@pytest.fixture
def desk(monday, tmp_path, proxy, monkeypatch):
    """A copy of Monday's repository, prices and account, at Tuesday's open."""
    monkeypatch.delenv("BULLPEN_SPECS", raising=False)
    desk = LivePortfolio(tmp_path, proxy)
    shutil.rmtree(desk.hub.path)
    shutil.copytree(monday.hub.path, desk.hub.path)
    git(desk.owner, "fetch", "-q")
    git(desk.owner, "reset", "-q", "--hard", "origin/main")
    for ours, theirs in ((desk.market, monday.market), (desk.books, monday.books)):
        vars(ours).update(deepcopy({k: v for k, v in vars(theirs).items() if k not in ("now", "settle", "market")}))
    desk.at("Tue 09:35").alpaca.requests_a_minute = 200
    desk.alpaca.on("*", lambda _: setattr(desk, "moment", desk.moment + LATENCY), times=math.inf)
    call_stand_ins_directly(proxy, monkeypatch)
    return desk


def call_stand_ins_directly(proxy, monkeypatch):
    """TLS and HTTP would take most of these tests' time. Monday's buys and each killed process still use both."""

    def request(_, method, url, *, params, json, headers, **__):
        host, target = urlsplit(url).hostname, f"{urlsplit(url).path}?{urlencode(params or {})}"
        answer = proxy.handlers[host](Request(host, method, target, headers, jsonlib.dumps(json).encode()))
        content = answer.body if isinstance(answer.body, bytes) else jsonlib.dumps(answer.body).encode()
        said = CaseInsensitiveDict({name: str(value) for name, value in answer.headers.items()})
        return SimpleNamespace(status_code=answer.status, headers=said, content=content)

    monkeypatch.setattr("requests.Session.request", request)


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
def test_they_rebalance_within_ten_minutes_and_ten_pushes(desk, steps):
    minutes, pushes = measured(desk, steps)
    assert desk.held() == dict.fromkeys(NEW, 5) and desk.alerts() == []
    assert [order.side for order in desk.orders()[100:]] == ["sell"] * 100 + ["buy"] * 100
    assert minutes <= 10 and pushes <= 10


def test_orders_that_do_not_fill_are_tried_again_within_the_same_bounds(desk):
    for symbol in (*OLD[::10], *NEW[::10]):
        desk.books.fill_in_pieces(symbol, (0, 2))
    minutes, pushes = measured(desk)
    assert desk.held() == dict.fromkeys(NEW, 5) and not desk.books.open_orders() and desk.alerts() == []
    assert len(desk.orders()) == 100 + 200 + 20
    assert minutes <= 10 and pushes <= 10


def test_a_hundred_stops_are_turned_on_move_to_the_new_holdings_and_are_turned_off(desk):
    desk.follow("None").with_stops()
    assert measured(desk)[1] <= 10 and desk.covered() == dict.fromkeys(OLD, 5)

    minutes, pushes = measured(desk.follow(dict.fromkeys(NEW, 0.01)).at("10:30"))
    assert desk.covered() == desk.held() == dict.fromkeys(NEW, 5)
    desk.assert_books_agree()
    assert minutes <= 10 and pushes <= 10

    desk.at("11:30").limit("trailing_stop_pct", 10, '"off"')
    assert measured(desk)[1] <= 10 and not desk.books.open_orders()


@pytest.mark.parametrize("symbol", [OLD[40], NEW[40]], ids=["a sale", "a buy"])
def test_a_wake_up_that_is_killed_at_an_order_is_finished_by_the_next_in_batches(desk, symbol):
    desk.alpaca.requests_a_minute = None  # A process of its own would really wait.
    desk.kill_at("POST /v2/orders", done=True, only=lambda request: request.json()["symbol"] == symbol)
    desk.at("09:50").alpaca.requests_a_minute = 200
    minutes, pushes = measured(desk)
    assert desk.held() == dict.fromkeys(NEW, 5) and desk.alerts() == []
    assert Counter(order.symbol for order in desk.orders()[100:]) == Counter(SYMBOLS)
    assert minutes <= 10 and pushes <= 10
