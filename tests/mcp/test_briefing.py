import socket
from datetime import date
from threading import Thread

import pytest

from bot.adapters.feeds.recorded import RecordedFeed
from tests.support.cli import bullpen
from tests.support.desk_rig import RecordedDesk
from tests.support.markets import flat, rising, scaled, write_folder
from tests.support.models_desk import set_agents
from tests.support.workers import free_port


def desk_on(folder, data, *mcp):
    desk = RecordedDesk(folder, data, date(2025, 3, 3)).at("09:40")
    set_agents(desk.owner, *(["[mcp]", *mcp] if mcp else []))
    return desk


def plan_of(desk):
    plan = desk.trade("propose", "--profile", "cautious", "--symbols", "AAA,BBB", "--json").ok().json["plan"]
    assert plan["intents"]
    return plan


def fallbacks(desk):
    return [event["text"] for event in desk.events("Noted") if event["code"] == "MCP_FALLBACK"]


def test_a_plan_made_through_mcp_equals_the_one_made_in_process(tmp_path, data, url, monkeypatch):
    expected = plan_of(desk_on(tmp_path / "direct", data))
    monkeypatch.delattr(RecordedFeed, "headlines")  # So the evidence can only have come from the server.
    desk = desk_on(tmp_path / "served", data, f'url = "{url}"', "timeout_s = 45")
    assert plan_of(desk) == expected  # The packet's hash too.
    assert fallbacks(desk) == []


def test_with_the_server_down_the_run_says_so_and_makes_the_same_plan(tmp_path, data, caplog):
    desk = desk_on(tmp_path / "served", data, f'url = "http://127.0.0.1:{free_port()}/mcp"')
    assert plan_of(desk) == plan_of(desk_on(tmp_path / "direct", data))
    assert "is fetched directly" in caplog.text and len(fallbacks(desk)) == 1
    assert "is fetched directly" in desk.journal()


def test_a_server_on_another_day_is_not_believed(tmp_path, data, url):
    desk = desk_on(tmp_path / "served", data, f'url = "{url}"', "timeout_s = 45").at("Tue 09:40")
    assert plan_of(desk) == plan_of(desk_on(tmp_path / "direct", data).at("Tue 09:40"))
    assert "on 2025-03-03, and this run needs stocks from data folder on 2025-03-04" in fallbacks(desk)[0]


def test_a_symbol_that_the_server_lacks_is_fetched_directly(tmp_path, url):
    prices = {"AAA": rising(), "NEW": rising(), "SPY": flat()}
    desk = desk_on(tmp_path, write_folder(tmp_path / "data", prices), f'url = "{url}"', "timeout_s = 45")
    packet = desk.trade("propose", "--profile", "cautious", "--symbols", "NEW,AAA", "--json").ok().json["packet"]
    new, served = ([source["kind"] for source in study["sources"]] for study in packet["studies"])
    assert (new, served) == (["market", "setting"], ["market", "setting", "news"])
    assert "days_to_earnings" not in packet["studies"][1]["sources"][0]["figures"]  # This desk has no dates.
    assert "the rest of the evidence" in fallbacks(desk)[0] and "no prices for NEW" in fallbacks(desk)[0]


def test_an_exit_is_done_before_a_server_that_hangs_is_asked(tmp_path):
    prices = {"AAA": scaled(rising(), "2025-03-04", 0.92), "BBB": rising(daily_pct=0.15), "SPY": flat()}
    desk = desk_on(tmp_path, write_folder(tmp_path / "data", prices))
    desk.trade("propose", "--profile", "cautious", "--symbols", "AAA").ok()
    desk.run("09:45").ok()
    assert "AAA" in desk.books()["positions"]
    heard = []
    with socket.create_server(("127.0.0.1", 0)) as mute:
        Thread(target=lambda: heard.append((mute.accept()[0], desk.books()["positions"])), daemon=True).start()
        set_agents(desk.owner, "[mcp]", f'url = "http://127.0.0.1:{mute.getsockname()[1]}/mcp"', "timeout_s = 2")
        desk.run("Tue 09:45").ok()
    [(connection, held_when_asked)] = heard
    connection.close()
    assert "AAA" not in held_when_asked and list(desk.books()["positions"]) == ["BBB"]
    assert "did not finish within its `timeout_s` of 2" in fallbacks(desk)[0]


@pytest.mark.parametrize("command", [("run",), ("run", "--step", "guard"), ("propose",)], ids=" ".join)
def test_the_account_is_free_while_the_server_is_asked(tmp_path, data, monkeypatch, command):
    desk, meanwhile = desk_on(tmp_path, data, 'url = "http://127.0.0.1:1/mcp"'), []

    def slow_server(server, wanted):
        meanwhile.append(desk.trade("trade", "reconcile", "--profile", "cautious", "--repair").code)
        return {}, "It was slow."

    monkeypatch.setattr("bot.adapters.mcp_client.ask_server", slow_server)
    desk.trade(*command, "--profile", "cautious").ok()
    assert meanwhile == [0]
    assert len(desk.events("Briefed")) == len(fallbacks(desk)) == 1


def test_a_dry_run_is_briefed_through_the_server_too(tmp_path, data, url, monkeypatch):
    monkeypatch.delattr(RecordedFeed, "headlines")
    desk = desk_on(tmp_path, data, f'url = "{url}"', "timeout_s = 45")
    assert desk.trade("propose", "--profile", "cautious", "--dry-run", "--json").ok().json["plan"]["intents"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["[mcp]"], "`mcp.url` is missing"),
        (["[mcp]", 'url = ""'], "agents.toml:3"),
        (["[mcp]", 'url = "localhost:8000"'], "Write a URL such as"),
        (["[mcp]", 'url = "http://localhost/mcp"', "timeouts = 500"], "less than or equal to 45"),
    ],
)
def test_a_mistake_in_the_table_is_named(tmp_path, data, lines, cause):
    desk = desk_on(tmp_path, data)
    set_agents(desk.owner, *lines)
    checked = bullpen("check", "--desk", desk.owner)
    assert checked.code == 2 and cause in checked.err
