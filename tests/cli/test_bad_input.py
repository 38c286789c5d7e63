import json
import re

import pytest

from tests.support.cli import bullpen, process, set_control
from tests.support.markets import flat, one_stock, rising, scaled, write_folder
from tests.support.paper_desk import PaperDesk

EARLY, OPEN, NEXT_DAY = "2025-03-03T08:00", "2025-03-03T09:35", "2025-03-04T09:35"
HOSTILE = "<script>x</script> [a](https://evil.example) @owner #1 **b** `c` [red]d[/red] \x1b[2J\x1b]0;e\x07 \u202ef"


@pytest.fixture
def desk(tmp_path):
    return PaperDesk(tmp_path)


def spoil(path, pattern, new):
    """Returns the number of the line that it changed."""
    text = path.read_text()
    found = re.search(pattern, text)
    path.write_text(text[: found.start()] + new + text[found.end() :])
    return text.count("\n", 0, found.start()) + 1


def assert_named(ran, place, cause):
    assert ran.code == 2
    assert re.search(f"{re.escape(place)}: .*{cause}", ran.err), ran.err
    assert "Traceback" not in ran.err


@pytest.mark.parametrize(
    ("pattern", "new", "cause"),
    [
        (r'"qty": "\d+"', '"qty": "lots"', "qty"),
        (r'"qty": "\d+"', '"qty": -5', "qty"),
        (r'"qty": "\d+"', '"qty": NaN', "qty"),
        (r'"confidence": ', '"confidence" ', "not valid JSON"),
        (r'"review_date": "[^"]+"', '"review_date": "2025-02-30"', "review_date"),
    ],
)
def test_a_malformed_plan_is_named_and_buys_nothing_until_it_is_mended(desk, pattern, new, cause):
    desk.run(EARLY)
    plan = desk.home / "plans" / "2025-03-03-1.json"
    good, line = plan.read_text(), spoil(plan, pattern, new)
    bad = plan.read_text()
    assert_named(bullpen("research", "validate", plan), f"2025-03-03-1.json:{line}", cause)
    assert_named(desk.at(OPEN, "run"), f"memory/cautious/plans/2025-03-03-1.json:{line}", cause)
    assert (plan.read_text(), desk.events("Filled")) == (bad, [])
    plan.write_text(good)
    desk.run("2025-03-03T10:00")
    assert len(desk.events("Filled")) == 1


def test_a_limit_that_is_no_number_is_named_and_nothing_runs_on_it(desk):
    line = spoil(desk.root / "policy/profiles/cautious.toml", "sector_pct = 60", 'sector_pct = "most"')
    before = desk.files()
    for ran in (process("check", "--desk", desk.root), desk.at(OPEN, "run")):
        assert_named(ran, f"policy/profiles/cautious.toml:{line}", "sector_pct.*not a number")
    assert desk.files() == before


def test_a_mistake_in_the_other_profiles_file_does_not_stop_a_loss_cut(tmp_path):
    data = write_folder(tmp_path / "data", {"AAA": scaled(rising(), "2025-03-04", 0.92), "SPY": flat()})
    desk = PaperDesk(tmp_path, data)
    desk.run(OPEN)
    spoil(desk.root / "policy/profiles/aggro.toml", "sector_pct = 50", "sector_pct = half")
    desk.run(NEXT_DAY)
    assert [fill["reason"] for fill in desk.events("Filled")] == ["entry", "loss_cut"]
    assert bullpen("check", "--desk", desk.root).code == 2


def test_a_mistake_in_agents_toml_holds_up_research_but_not_a_loss_cut(tmp_path):
    prices = {"AAA": scaled(rising(), "2025-03-04", 0.92), "BBB": rising("2024-12-16"), "SPY": flat()}
    desk = PaperDesk(tmp_path, write_folder(tmp_path / "data", prices))
    desk.run(OPEN)
    agents = desk.root / "policy/agents.toml"
    good, line = agents.read_text(), spoil(agents, 'provider = "auto"', 'provider = "grok2"')
    assert_named(desk.at(NEXT_DAY, "run"), f"policy/agents.toml:{line}", "provider")
    assert [fill["reason"] for fill in desk.events("Filled")] == ["entry", "loss_cut"]
    agents.write_text(good)
    assert desk.run("2025-03-04T10:00")["done"] == ["premarket", "open"]
    assert [fill["symbol"] for fill in desk.events("Filled")] == ["AAA", "AAA", "BBB"]
    assert [change["part"] for change in desk.events("SetupChanged")].count("policy") == 1


def test_a_price_row_that_cannot_be_true_is_named_and_earlier_results_are_kept(desk, tmp_path):
    command = ("backtest", "--data", desk.data, "--profile", "cautious", "--out", tmp_path / "out")
    bullpen(*command).ok()
    fills = (tmp_path / "out" / "fills.csv").read_text()
    line = spoil(desk.data / "daily" / "AAA.csv", "2025-02-03,.*", "2025-02-03,100,90,110,100,1")
    assert_named(process(*command), f"AAA.csv:{line}", "high")
    assert (tmp_path / "out" / "fills.csv").read_text() == fills


def test_a_cut_off_ledger_line_is_named_and_nothing_is_written_after_it(desk):
    desk.run(OPEN)
    month = desk.home / "ledger" / "2025-03.jsonl"
    whole = month.read_bytes()
    month.write_bytes(whole[:-40])
    before, place = desk.files(), f"memory/cautious/ledger/2025-03.jsonl:{len(whole.splitlines())}"
    for ran in (desk.do("ledger", "verify"), desk.do("status"), desk.at(NEXT_DAY, "run")):
        assert_named(ran, place, "cut off")
    assert desk.files() == before


def test_a_desk_checked_out_with_windows_line_ends_trades_on(desk):
    desk.run(EARLY)
    for path, content in desk.files().items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    desk.run(OPEN)
    assert len(desk.events("Filled")) == 1
    desk.do("ledger", "verify").ok()


def test_hostile_text_in_a_headline_a_thesis_or_a_question_stays_text(tmp_path):
    news = [json.dumps({"symbol": "AAA", "date": "2025-02-28", "headline": f"Headline {HOSTILE}"})]
    desk = PaperDesk(tmp_path, one_stock(tmp_path / "data", news=news))
    set_control(desk.root, "STATUS: ACTIVE", f"QUERY: Question {HOSTILE}")
    screens = desk.at(EARLY, "propose").ok().out
    packet, plan = (desk.home / kind / "2025-03-03-1.json" for kind in ("packets", "plans"))
    thesis = json.dumps(f"Thesis {HOSTILE}\n# Heading")
    for paper in (packet, plan):
        spoil(paper, r'"thesis": ".*"', f'"thesis": {thesis}')
    sha256 = bullpen("research", "validate", packet, "--json").ok().json["documents"][0]["sha256"]
    spoil(plan, r"[0-9a-f]{64}", sha256)
    screens += desk.at(OPEN, "run").ok().out
    assert "Headline <script>" in screens
    assert "Thesis <script>" in screens
    assert "[red]d[/red]" in screens
    journal = desk.journal()
    assert r"Question \<script\>" in journal
    assert r"Thesis \<script\>" in journal
    assert not re.search(r"(?<!\\)[<\[`]|@owner|#1|https://|\*\*b|\n\s*# Heading", journal)
    assert not re.search("[\x1b\x07\u202e]", screens + journal)
