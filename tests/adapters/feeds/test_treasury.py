import threading
from datetime import date

import pytest
import requests

from bot.adapters.feeds.treasury import YieldsRequest
from bot.core.errors import Unavailable
from bot.core.yields import Yields, yields_known_on
from tests.support.alpaca_rig import DAY_S, AlpacaRig
from tests.support.feeds import Treasury
from tests.support.live_desk import LiveDesk
from tests.support.proxy import HangUp


def test_the_other_evidence_is_fetched_while_the_treasury_thinks(tmp_path, proxy):
    desk, news_asked = LiveDesk(tmp_path, proxy, remote=False), threading.Event()
    desk.alpaca.on("GET */news", lambda _: news_asked.set())

    def think():
        assert news_asked.wait(10), "The news was not asked for until the Treasury had answered"

    desk.treasury.think = think
    sources = desk.at("09:00").bullpen("ask", "AAPL", "--json").ok().json["study"]["sources"]
    assert [source["kind"] for source in sources][:2] == ["market", "setting"]
    assert sources[1]["figures"]["yield_3m_pct"] == 4.31


def test_all_years_are_asked_for_at_once_with_time_for_a_slow_answer(proxy, monkeypatch):
    timeouts, send = [], requests.Session.send
    monkeypatch.setattr(requests.Session, "send", lambda *a, **how: timeouts.append(how["timeout"]) or send(*a, **how))
    Treasury(proxy).think = threading.Barrier(3, timeout=10).wait
    found = YieldsRequest(date(2024, 12, 30), date(2026, 1, 2)).result()
    assert (found[0].day, found[-1].day) == (date(2024, 12, 30), date(2026, 1, 2))
    assert min(timeouts) >= 30


def test_a_treasury_that_fails_is_asked_once_a_day(proxy):
    def hang_up():
        raise HangUp

    rig, Treasury(proxy).think = AlpacaRig(proxy), hang_up
    feed = rig.feed()
    for wait_s in (0, 60, DAY_S):
        rig.clock.sleep(wait_s)
        with pytest.raises(Unavailable, match="did not answer"):
            feed.yields()
    assert len(proxy.requests) == 2


@pytest.mark.parametrize("wrong", [431, float("nan")])
def test_an_impossible_yield_is_passed_over(wrong):
    history = [Yields(date(2026, 3, 2), 4.3, 4.1), Yields(date(2026, 3, 3), wrong, 4.2)]
    assert yields_known_on(history, date(2026, 3, 4), "").figures == {"yield_3m_pct": 4.3, "yield_10y_pct": 4.1}
    with pytest.raises(Unavailable):
        yields_known_on(history[1:], date(2026, 3, 4), "")
