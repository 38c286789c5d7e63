import threading
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

import pytest

from bot.adapters.clocks import SimulatedClock
from bot.adapters.http import PATIENCE_S, Http
from bot.core.errors import OutcomeUnknown, Unavailable
from tests.support.proxy import HangUp, Response

START = datetime(2026, 3, 3, tzinfo=UTC)


def serve(proxy, *answers):
    """The last answer is repeated. None hangs up."""
    left = list(answers)

    def handle(_):
        if (answer := left.pop(0) if len(left) > 1 else left[0]) is None:
            raise HangUp
        return answer

    proxy.mount("service.test", handle)
    clock = SimulatedClock(START)
    return Http("https://service.test", clock), lambda: (clock.now() - START).total_seconds()


def test_a_read_is_retried_with_fresh_parameters_and_keeps_every_digit(proxy):
    http, _ = serve(proxy, None, Response(502), Response(200, '{"price": 100.10}'))
    attempts = count(1)
    assert http.get("/", lambda: {"n": next(attempts)}).json() == {"price": Decimal("100.10")}
    assert [request.query["n"] for request in proxy.requests] == ["1", "2", "3"]


def test_a_refused_read_is_not_retried(proxy):
    http, _ = serve(proxy, Response(403, {"message": "not on this plan"}))
    with pytest.raises(Unavailable, match="403: not on this plan"):
        http.get("/")
    assert len(proxy.requests) == 1


@pytest.mark.parametrize("answer", [None, Response(504), Response(429), Response(408)])
def test_a_write_with_no_clear_answer_is_sent_once(proxy, answer):
    http, _ = serve(proxy, answer, Response(200))
    with pytest.raises(OutcomeUnknown):
        http.send("POST", "/", body={})
    assert len(proxy.requests) == 1


def test_no_redirect_is_followed(proxy):
    http, _ = serve(proxy, Response(307, headers={"Location": "https://service.test/elsewhere"}))
    with pytest.raises(Unavailable):
        http.get("/")
    with pytest.raises(OutcomeUnknown):
        http.send("POST", "/")
    assert {request.path for request in proxy.requests} == {"/"}


@pytest.mark.parametrize("headers", [{"Retry-After": 21}, {"X-RateLimit-Reset": int(START.timestamp()) + 20}])
def test_a_rate_limit_is_waited_out(proxy, headers):
    http, waited = serve(proxy, Response(429, headers=headers), Response(200))
    assert http.get("/").ok
    assert waited() == 21


@pytest.mark.parametrize("seconds", [20, 86_400])
def test_a_service_that_stays_limited_costs_one_bounded_wait_in_all(proxy, seconds):
    http, waited = serve(proxy, Response(429, headers={"Retry-After": seconds}))
    for _ in range(10):
        with pytest.raises(Unavailable, match="429"):
            http.get("/")
    assert waited() <= PATIENCE_S


def test_a_silent_server_times_out(proxy):
    released = threading.Event()
    proxy.mount("service.test", lambda _: released.wait() and Response(200))
    with pytest.raises(OutcomeUnknown, match="did not answer"):
        Http("https://service.test", SimulatedClock(START), timeout_s=0.1).send("POST", "/")
    released.set()


def test_an_error_holds_no_secret_even_when_the_service_echoes_it(proxy, monkeypatch):
    monkeypatch.setenv("FINNHUB_API_KEY", "planted-key")
    http, _ = serve(proxy, Response(401, {"error": "bad key planted-key"}), None)
    for _ in range(2):
        with pytest.raises(Unavailable) as raised:
            http.get("/planted-key", {"signature": "planted-signature"})
        assert "planted" not in str(raised.value)


def test_the_proxy_refuses_a_host_that_is_not_mounted(proxy):
    with pytest.raises(Unavailable):
        Http("https://unmounted.test", SimulatedClock(START)).get("/")
    assert set(proxy.refused) == {"unmounted.test"}
