"""The weekly and monthly reviews, through `bullpen run`."""

import json
from datetime import date

import pytest
from msgspec.structs import replace

from bot.adapters.stores.folder import FolderStore
from bot.analytics.credit import credit_of
from bot.analytics.shadow_record import ShadowFiles
from bot.core.calendar import Calendar
from bot.core.market import CRYPTO
from tests.support.cli import bullpen
from tests.support.live_desk import LiveDesk
from tests.support.markets import flat, rising, trading_days, write_folder
from tests.support.paper_desk import PaperDesk
from tests.support.site_desks import write_league
from tests.support.telegram import Telegram

PROPOSAL = {
    "version": 1,
    "status": "DRAFT",
    "day": "2025-03-03",
    "author": "an agent",
    "title": "Hold <b>longer</b>",
    "change": "Raise target_move to 3.",
    "evidence": "Winners ran on.",
    "test": "A backtest.",
    "rollback": "Revert it.",
}


@pytest.fixture
def desk(tmp_path):
    return PaperDesk(tmp_path)


def periods(desk):
    return [(each["routine"], each["period"]["first"], each["period"]["last"]) for each in desk.events("Reviewed")]


def shadow_days(root):
    return [str(each.day) for each in ShadowFiles(FolderStore(root), "cautious").read().days]


def propose(desk, name="longer.json", **changes):
    (desk.home / "proposals").mkdir(parents=True, exist_ok=True)
    fields = {key: value for key, value in (PROPOSAL | changes).items() if value is not None}
    (desk.home / "proposals" / name).write_text(json.dumps(fields, indent=1))


def test_with_a_friday_holiday_the_week_is_reviewed_after_thursdays_close_and_only_once(desk):
    desk.run("2025-04-14T09:35")
    assert "weekly" not in desk.run("2025-04-17T16:19")["done"]
    assert desk.run("2025-04-17T16:20")["done"] == ["close", "weekly"]
    assert desk.run("2025-04-18T16:20")["done"] == []
    assert periods(desk) == [("weekly", "2025-04-14", "2025-04-17")]
    assert shadow_days(desk.root) == ["2025-04-14", "2025-04-15", "2025-04-16", "2025-04-17"]
    assert "in 4 trading days, against +0.00% for SPY by price alone" in desk.journal()
    assert "*Skill or luck:* It is too early" in desk.journal()
    assert "published at event" in desk.do("score").ok().out


def test_weeks_of_silence_get_one_review_each_kind_and_the_month_follows_its_first_weekly(desk):
    desk.run("2025-02-24T09:35")
    assert desk.run("2025-02-28T17:00")["done"][-1] == "weekly"
    assert desk.run("2025-03-19T17:00")["done"][-2:] == ["weekly", "monthly"]
    assert desk.run("2025-04-04T17:00")["done"][-2:] == ["weekly", "monthly"]
    assert periods(desk) == [
        ("weekly", "2025-02-24", "2025-02-28"),
        ("weekly", "2025-03-01", "2025-03-14"),
        ("monthly", "2025-02-24", "2025-03-07"),
        ("weekly", "2025-03-15", "2025-04-04"),
        ("monthly", "2025-03-08", "2025-04-04"),
    ]
    reviews, closes = desk.events("Reviewed"), {c["day"]: float(c["equity"]) for c in desk.events("DayClosed")}
    assert reviews[-1]["before"] == reviews[2]["period"]
    assert reviews[1]["period"]["return_pct"] == round(100 * (closes["2025-03-14"] / closes["2025-02-28"] - 1), 2) != 0
    assert reviews[1]["period"]["routines_missed"] == 30
    assert "*Drift:* Exposure 5% (was 5%)" in desk.journal()
    assert "*Sizing:* A buy took" in desk.journal()


def test_naming_a_routine_leaves_out_the_review_until_it_is_named(desk):
    desk.run("2025-03-07T09:35")
    assert desk.run("2025-03-07T17:00", "close")["done"] == ["close"]
    assert desk.run("2025-03-08T17:00", "weekly")["done"] == ["weekly"]


def test_a_market_that_never_closes_ends_its_week_on_sunday():
    assert Calendar(CRYPTO).week_end(date(2025, 12, 29)).day == date(2026, 1, 4)


def test_broken_shadow_books_stop_no_trade_and_are_caught_up(desk):
    desk.run("2025-03-07T15:45")  # Too late in the day for any research.
    (desk.home / "shadows").mkdir()
    (desk.home / "shadows" / "books.json").write_text("{")
    late = desk.run("2025-03-10T09:35")
    assert "weekly" in late["done"]
    assert [fill["executed_at"][:10] for fill in desk.events("Filled")] == ["2025-03-10"]
    assert [alert["code"] for alert in late["alerts"]] == ["SHADOWS_BEHIND"]
    (desk.home / "shadows" / "books.json").unlink()
    assert desk.run("2025-03-14T17:00")["alerts"] == []
    assert shadow_days(desk.root) == trading_days("2025-03-07", "2025-03-14")


def test_a_live_desk_advances_on_the_feeds_bars_and_a_fresh_clone_verifies_it(tmp_path, proxy):
    live = LiveDesk(tmp_path, proxy, rising=("AAPL", "JNJ"))
    live.run("09:35").ok()
    live.at("Wed 12:00").set_price("AAPL", 206)
    ran = live.run("Fri 16:20").ok().json
    assert (ran["done"][-1], ran["alerts"]) == ("weekly", [])
    board = live.bullpen("score", "--json", keys=False).ok().json["profiles"]["cautious"]
    assert board["performance"]["benchmark"] == "SPY without dividends"
    assert board["published_at"] == board["events"]
    assert len(board["shadows"]["picker_returns_pct"]) == 200
    assert board["shadows"]["replay"][-1] == pytest.approx(board["curves"]["growth"][-1], abs=2e-4)
    assert board["curves"]["growth"][-1] > 1.001


def test_a_month_of_refusals_queues_a_draft_that_names_the_rule_and_changes_no_policy(tmp_path):
    prices = {symbol: rising() for symbol in ("AAA", "BBB", "CCC", "DDD")} | {"SPY": flat()}
    desk = PaperDesk(tmp_path, write_folder(tmp_path / "data", prices))
    profile = desk.root / "policy" / "profiles" / "cautious.toml"
    profile.write_text(profile.read_text().replace("spread_bps = 35", "spread_bps = 1"))
    policy = {path: content for path, content in desk.files().items() if "policy" in path.parts}
    for day in ("02-10", "02-11", "02-18", "02-19", "02-25", "02-26"):
        desk.run(f"2025-{day}T09:35")
    desk.run("2025-03-07T17:00")
    draft = json.loads((desk.home / "proposals" / "2025-spread.json").read_text())
    assert (draft["status"], "SPREAD stopped" in draft["evidence"]) == ("DRAFT", True)
    assert desk.events("Reviewed")[-1]["proposals"] == [draft["title"]]
    assert policy.items() <= desk.files().items()
    bullpen("check", "--desk", desk.root).ok()


def test_the_review_lists_drafts_from_outside_as_text_and_skips_rejected_and_broken_ones(desk):
    propose(desk)
    propose(desk, "old.json", status="REJECTED", title="Old")
    propose(desk, "sly.json", status="APPROVED", title="Sly")
    desk.run("2025-03-07T09:35")
    desk.run("2025-03-07T17:00")
    assert desk.events("Reviewed")[0]["proposals"] == ["Hold <b>longer</b>"]
    assert r"*Draft proposal:* Hold \<b\>longer" in desk.journal()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"status": "APPROVED"}, "longer.json:3: status"),
        ({"rollback": None}, "'rollback' is a required"),
        ({"evidence": " "}, "longer.json:8: evidence"),
        ({"name": "idea.md"}, "a proposal is a .json file"),
    ],
)
def test_check_refuses_a_proposal_that_is_not_a_whole_draft(desk, changes, said):
    propose(desk, **changes)
    ran = bullpen("check", "--desk", desk.root)
    assert (ran.code, said in ran.err) == (2, True), ran.err


def test_a_change_of_policy_is_marked_in_the_review_and_beside_the_verdict(desk):
    desk.run("2025-03-06T09:35")
    profile = desk.root / "policy" / "profiles" / "cautious.toml"
    profile.write_text(profile.read_text().replace("spread_bps = 35", "spread_bps = 30"))
    desk.run("2025-03-07T17:00")
    board = desk.do("score", "--json").ok().json["profiles"]["cautious"]
    assert [(change["day"], change["part"]) for change in board["changes"]] == [("2025-03-07", "policy")]
    assert "The policy changed, last on 2025-03-07" in board["caveats"][0]
    assert "*Changed:* The policy." in desk.journal()


def test_the_league_is_in_one_weekly_message_though_two_profiles_send_one(desk, proxy, monkeypatch):
    telegram = Telegram(proxy)
    for name, value in telegram.env.items():
        monkeypatch.setenv(name, value)
    write_league(desk.root, 3, 2)
    for now in ("2025-03-07T09:50", "2025-03-07T17:00"):
        for profile in ("cautious", "aggro"):
            where = ("--desk", desk.root, "--data", desk.data, "--now", now)
            bullpen("run", "--profile", profile, *where).ok()
    said = "\n".join(telegram.texts)
    assert said.count("Weekly review") == 2 and said.count("League: After 2 weeks") == 1
    assert "before trading costs" in said


def test_a_damaged_league_is_named_in_the_review_which_still_has_its_verdict(desk):
    write_league(desk.root, 3, 1)
    (desk.root / "memory/shared/league/results/2025-01-06.json").write_text("{")
    desk.run("2025-03-07T09:35")
    assert desk.run("2025-03-07T17:00")["alerts"] == []
    assert "*League:* It cannot be read." in desk.journal() and "*Skill or luck:*" in desk.journal()


def test_the_review_gives_each_part_its_verdict_once_there_is_one(desk, monkeypatch):
    def with_a_strategy_ahead(*given):
        credit = credit_of(*given)
        return replace(credit, strategy=replace(credit.strategy, standing="ahead", sentence="It is good."))

    monkeypatch.setattr("bot.routines.reviews.credit_of", with_a_strategy_ahead)
    desk.run("2025-03-07T09:35")
    desk.run("2025-03-07T17:00")
    assert "*The strategy's part:* It is good." in desk.journal() and "roles' part" not in desk.journal()
