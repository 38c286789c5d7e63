import json

import pytest

from tests.support.cli import bullpen, process, set_control
from tests.support.paper_desk import PaperDesk

EARLY, OPEN, NEXT_DAY = "2025-03-03T08:00", "2025-03-03T09:35", "2025-03-04T10:00"


@pytest.fixture
def desk(tmp_path):
    return PaperDesk(tmp_path)


def codes(ran):
    return [violation["code"] for violation in ran.json["violations"]]


def test_the_demo_shows_a_debate_a_refusal_a_stop_and_next_steps_that_work(tmp_path):
    screen = process("demo", cwd=tmp_path, env={"BULLPEN_COMMAND": "scripts/bullpen"}).ok().out
    for part in ("SYNTHETIC", "Bull:", "Bear:", "Refused to buy", "by its stop", "cautious", "aggro"):
        assert part in screen
    assert "scripts/bullpen status --desk bullpen-demo" in screen
    out = tmp_path / "bullpen-demo"
    assert "Synthetic prices" in bullpen("status", "--desk", out).ok().out
    assert "Strongest case against" in (out / "memory/cautious/journal/2025-01.md").read_text(encoding="utf-8")


def test_init_makes_a_paused_desk_that_passes_its_check_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".gitignore").write_text("mine")
    screen = bullpen("init").ok().out
    assert f"Made a desk in {tmp_path}\n" in screen
    assert bullpen("check", "--json").ok().json["switch"] == "PAUSED"
    assert bullpen("status").ok().out.count("Has not run yet") >= 2
    assert (bullpen("init").code, (tmp_path / ".gitignore").read_text()) == (2, "mine")


def test_halt_only_ever_tightens_and_keeps_the_owners_lines(desk):
    set_control(desk.root, "STATUS: ACTIVE", "NOTE: mine")
    found = [
        bullpen("halt", *more, "--desk", desk.root, "--json").ok().json["switch"] for more in ([], ["--pause"], [])
    ]
    assert found == ["RISK_OFF", "PAUSED", "PAUSED"]
    assert "NOTE: mine" in (desk.root / "memory/control.md").read_text()


def test_a_trade_by_hand_from_the_plan_to_the_sale(desk):
    (intent,) = desk.at(EARLY, "propose", "--json").ok().json["plan"]["intents"]
    desk.at(OPEN, "trade", "buy").ok()
    (position,) = desk.do("broker", "positions", "--json").ok().json["positions"]
    (stop,) = desk.do("broker", "orders", "--json").ok().json["orders"]
    assert (position["qty"], stop["qty"], stop["trail_pct"]) == (intent["qty"], intent["qty"], "10")
    sale = ("trade", "sell", "--symbol", "aaa", "--json")
    refused = desk.at(NEXT_DAY, *sale)
    assert (refused.code, refused.json["status"], codes(refused)) == (3, "blocked", ["REASON"])
    bullpen("halt", "--desk", desk.root).ok()
    desk.at(NEXT_DAY, *sale).ok()
    now, then = (desk.do("ledger", "show", *at, "--json").ok().json for at in ([], ["--at", "2025-03-03"]))
    assert (now["positions"], then["positions"][0]["qty"]) == ([], intent["qty"])
    assert now["cash"] == desk.do("broker", "account", "--json").ok().json["account"]["cash"]
    assert "had no events by then" in desk.do("ledger", "show", "--at", "2025-03-02").ok().out


def test_a_buy_outside_the_plan_is_blocked_with_every_violation(desk):
    desk.run(EARLY)
    ran = desk.at(OPEN, "trade", "buy", "--symbol", "AAA", "--qty", 200, "--json")
    assert (ran.code, codes(ran)) == (3, ["QUANTITY", "POSITION", "SINGLE_ORDER", "RISK_AT_STOP"])
    assert desk.events("OrderIntended") == []


def test_a_dry_run_and_a_reading_command_change_no_file(desk):
    desk.run(EARLY)
    before = desk.files()
    assert "Approved" in desk.at(OPEN, "trade", "buy", "--dry-run").ok().out
    assert "Bull" in desk.at(OPEN, "propose", "--symbols", "AAA", "--dry-run").ok().out
    desk.at(OPEN, "trade", "reconcile", "--repair", "--dry-run").ok()
    desk.at(NEXT_DAY, "broker", "account").ok()
    desk.do("status").ok()
    assert desk.files() == before


def test_a_paused_desk_researches_only_as_a_dry_run(desk):
    set_control(desk.root, "STATUS: PAUSED")
    assert desk.at(EARLY, "propose").code == 3
    assert desk.at(EARLY, "propose", "--dry-run", "--json").ok().json["plan"]
    assert not (desk.home / "plans").exists()


def test_an_appended_packet_takes_the_ground_from_under_an_earlier_plan(desk, tmp_path):
    packet, file = desk.at(EARLY, "propose", "--json").ok().json["packet"], tmp_path / "packet.json"
    assert len(desk.do("research", "validate", "--json").ok().json["documents"]) == 2
    for id_, code in (("2025-03-03-1", 2), ("2025-13-45-1", 2), ("2025-03-03-2", 0)):
        file.write_text(json.dumps(packet | {"id": id_}))
        assert desk.do("research", "append", file).code == code
    assert codes(desk.at(OPEN, "trade", "buy", "--json")) == ["PLAN"]


def test_data_show_gives_every_bar_oldest_first_and_a_table_of_both_ends(desk):
    file = desk.data / "daily" / "SPY.csv"
    bars = bullpen("data", "show", file, "--json").ok().json["bars"]
    assert bars[0] == {"date": "2024-10-01", "open": 500, "high": 500, "low": 500, "close": 500, "volume": 1_000_000}
    assert bullpen("data", "show", file).ok().out.split()[-6:] == ["2025-04-30", *["500.00"] * 4, "1,000,000"]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("check", 0),
        ("status", 0),
        ("halt", 0),
        ("init DIR", 0),
        ("run --profile cautious AT", 0),
        ("propose --profile cautious --symbols AAA AT", 0),
        ("trade reconcile --profile cautious AT", 0),
        ("broker orders --profile cautious", 0),
        ("research validate --profile cautious", 0),
        ("ledger show --profile cautious", 0),
        ("ledger verify --profile cautious", 0),
        ("backtest --profile aggro --data DATA --out DIR", 0),
        ("trade buy --profile cautious AT", 3),
        ("trade sell --profile cautious --symbol ZZZ AT", 3),
        ("propose --profile cautious --symbols ZZZ AT", 2),
        ("run --profile nobody", 2),
        ("run --profile cautious", 2),
        ("run --profile cautious --data DATA", 2),
        ("run --profile cautious --data DATA --now tomorrow", 2),
        ("run", 2),
        ("data show nothing.csv", 2),
        ("dance", 2),
    ],
)
def test_json_is_one_document_whose_status_matches_the_exit_code(desk, tmp_path, command, code):
    desk.run(OPEN)
    words = {"DIR": [tmp_path / "new"], "DATA": [desk.data], "AT": ["--data", desk.data, "--now", "2025-03-03T12:00"]}
    arguments = [part for word in command.split() for part in words.get(word, [word])]
    ran = bullpen(*arguments, "--desk", desk.root, "--json")
    assert (ran.code, ran.json["status"]) == (code, {0: "ok", 2: "bad_input", 3: "blocked"}[code])
