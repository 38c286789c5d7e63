import http.client
import json
import socket
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from tests.support.cli import bullpen
from tests.support.markets import rising
from tests.support.models_desk import evidence_desk
from tests.support.tool_server import call, http_server, stdio_server, talk

ON_A_SYMBOL = (
    "quote",
    "price_history",
    "indicators",
    "setting",
    "fundamentals",
    "events",
    "news",
    "sentiment",
    "earnings_date",
)
EVERY_CALL = [*((name, {"symbol": "aaa"}) for name in ON_A_SYMBOL), ("market_calendar", {})]
MISTAKES = [
    *((name, {"symbol": "NOPE"}, "no prices for NOPE") for name in ON_A_SYMBOL),
    ("quote", {"symbol": "../AAA"}, "is not a ticker symbol"),
    ("quote", {"symbol": "A" * 5000}, "is not a ticker symbol"),
    ("quote", {}, "symbol"),
    ("price_history", {"symbol": "AAA", "start": "2025-02-30"}, "start '2025-02-30' is not a date"),
    ("price_history", {"symbol": "AAA", "start": "2025-02-03", "end": "2025-01-02"}, "is before start"),
    ("price_history", {"symbol": "AAA", "start": "2025-03-04"}, "is in the future"),
    ("price_history", {"symbol": "OLD", "start": "2020-01-01"}, "the limit is 1,000"),
    ("market_calendar", {"start": "2025-01-01", "end": "2026-01-02"}, "the limit is 366"),
    ("market_calendar", {"start": "9999-12-31"}, "outside the years"),
]
# Runs the command, and leaves the names of its modules in the file that is named first.
LIST_MODULES = """
import sys, pathlib
from bot.cli.main import execute
execute(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(" ".join(sys.modules))
"""


@pytest.fixture(scope="module")
def over_stdio(data, tmp_path_factory):
    modules = tmp_path_factory.mktemp("stdio") / "modules"
    server = stdio_server("--data", data, "--now", "2025-03-03T09:40", python=("-c", LIST_MODULES, str(modules)))
    return talk(server, *EVERY_CALL, *(each[:2] for each in MISTAKES)), modules


@pytest.fixture(scope="module", params=["stdio", "http"])
def session(request, over_stdio, url):
    return over_stdio[0] if request.param == "stdio" else talk(url, *EVERY_CALL, *(each[:2] for each in MISTAKES))


def test_every_tool_is_listed_typed_and_read_only(session):
    tools, _ = session
    assert [tool.name for tool in tools] == [name for name, _ in EVERY_CALL]
    for tool in tools:
        assert tool.annotations.read_only_hint and not tool.annotations.destructive_hint
        assert tool.description and tool.input_schema["properties"] and tool.output_schema["properties"]


def test_every_tool_answers(session):
    quote, history, indicators, setting, fundamentals, events, news, sentiment, earnings, calendar = (
        result.structured_content for result in session[1][: len(EVERY_CALL)]
    )
    bars = rising()
    assert float(quote["bid"]) < float(quote["last"]) == round(bars["2025-03-03"][0], 2) < float(quote["ask"])
    assert len(history["bars"]) == 60
    assert history["bars"][-1]["close"] == indicators["source"]["figures"]["close"] == round(bars["2025-02-28"][3], 2)
    assert fundamentals["unavailable"] == events["unavailable"] == "the data folder has no filings of this company"
    assert setting["source"]["figures"]["benchmark_return_20d_pct"] == 0 and sentiment["source"] is None
    assert [link["headline"] for link in news["source"]["links"]] == ["AAA raises its outlook"]
    assert earnings["trusted"] == "2025-04-24"
    assert calendar["market_open"] and len(calendar["sessions"]) == 10


def test_a_mistake_gets_a_short_tool_error_that_names_it(session):
    for result, (*_, cause) in zip(session[1][len(EVERY_CALL) :], MISTAKES, strict=True):
        assert result.is_error and cause in result.content[0].text and len(result.content[0].text) < 400


def test_the_running_server_has_loaded_no_broker_store_or_gateway(over_stdio):
    modules = over_stdio[1].read_text().split()
    assert "bot.research.dossiers" in modules
    barred = ("bot.adapters.brokers", "bot.adapters.stores", "bot.gateway", "bot.ledger", "bot.routines")
    assert [name for name in modules if name.startswith(barred)] == []


def test_nothing_after_the_clock_is_shown(url):
    history = call(url, "price_history", symbol="BBB", start="2025-02-27", end="2025-04-30").structured_content
    assert [bar["day"] for bar in history["bars"]] == ["2025-02-27", "2025-02-28"] and history["splits"] == []
    assert "no prices for LATE" in call(url, "quote", symbol="LATE").content[0].text


def test_history_names_the_splits_in_it(url):
    history = call(url, "price_history", symbol="OLD").structured_content
    assert [(each["ex_date"], float(each["ratio"])) for each in history["splits"]] == [("2025-02-03", 4)]


def test_the_calendar_knows_holidays_and_half_days(url):
    sessions = call(url, "market_calendar", start="2025-07-03", end="2025-07-06").structured_content["sessions"]
    assert sessions == [{"day": "2025-07-03", "opens": "2025-07-03T13:30:00Z", "closes": "2025-07-03T17:00:00Z"}]


def status_of(url, padding=0, **headers):
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + " " * padding
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("POST", "/mcp", body, {"Content-Type": "application/json", "Accept": "*/*"} | headers)
        return connection.getresponse().status
    finally:
        connection.close()


def test_http_is_on_loopback_and_refuses_other_hosts_origins_and_large_bodies(url):
    assert url.startswith("http://127.0.0.1:")
    assert status_of(url) == status_of(url, Host="desk.test:80", Origin="http://localhost:6274") == 200
    assert status_of(url, Host="other.test") == 421
    assert status_of(url, Origin="https://other.test") == 403
    assert status_of(url, padding=70_000) == 413


def test_another_bind_is_checked_too_and_the_clock_defaults_to_the_morning_after(data):
    try:
        socket.create_server(("127.0.0.2", 0)).close()
    except OSError:
        pytest.skip("this host has only one loopback address")
    with http_server("--data", data, "--host", "127.0.0.2") as url:
        assert status_of(url) == 200
        assert (status_of(url, Host="other.test"), status_of(url, Origin="https://other.test")) == (421, 403)
        assert call(url, "indicators", symbol="AAA").structured_content["source"]["as_of"] == "2025-04-30"


def test_live_tools_need_only_the_data_keys_and_never_ask_the_broker(tmp_path, proxy):
    live = evidence_desk(tmp_path, proxy, remote=False, day=datetime.now(UTC).date())
    env = {name: value for name, value in live.secrets().items() if "ACCOUNT" not in name}
    with http_server("--desk", live.owner, env=env | proxy.env) as url:
        _, results = talk(url, *((name, {"symbol": "AAPL"}) for name in ON_A_SYMBOL), ("quote", {"symbol": "NOPE"}))
    assert [result.is_error for result in results] == [False] * 9 + [True]
    assert results[4].structured_content["source"]["figures"] and results[8].structured_content["trusted"]
    assert results[5].structured_content["source"]["figures"]["insider_buyers"] == 1
    assert "paper-api.alpaca.markets" not in {request.host for request in proxy.requests}


def test_a_server_that_cannot_start_says_why(data, url, tmp_path):
    assert "Or give --data" in bullpen("mcp", "--desk", tmp_path).err
    assert "needs --data" in bullpen("mcp", "--now", "2025-03-03T09:00").err
    assert "need --http" in bullpen("mcp", "--data", data, "--port", 1234).err
    assert "leave out the scheme" in bullpen("mcp", "--http", "--allow-host", "http://desk.test").err
    assert "Cannot listen on" in bullpen("mcp", "--data", data, "--http", "--port", urlsplit(url).port).err
