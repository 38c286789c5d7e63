"""Each folder here holds a desk that a release made. Whatever changes, today's code must open it whole.

`scripts/release-desk` makes the folder. `0.2.0-weights` is a second desk of that release, with one profile that traded
a strategy's weights. When a test here fails, mend the code and never the desk.
"""

import json
import re
import shutil
from datetime import date
from itertools import groupby
from pathlib import Path

import pytest

import bot
from bot.adapters.clocks import SimulatedClock
from bot.adapters.llm.records import Records
from bot.adapters.stores.folder import FolderStore
from bot.analytics.shadow_record import ShadowFiles
from bot.core.calendar import Calendar
from bot.core.events import Noted
from bot.core.market import STOCKS
from bot.ledger.history import History
from bot.ledger.ledger import Ledger
from bot.research import shared
from bot.routines.adopt import last_profile
from bot.routines.plan_store import PlanStore
from tests.support.cli import bullpen, events
from tests.support.feeds import Finnhub
from tests.support.live_desk import LiveDesk
from tests.support.telegram import Telegram

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/ledgers.json"))
PROFILES = ("cautious", "aggro")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def desk(release, tmp_path):
    return shutil.copytree(release / "desk", tmp_path / "copy")


def ask(desk, *command):
    return bullpen(*command, "--desk", desk, "--json").ok().json


def test_each_release_is_kept():
    assert {"0.1.0", "0.2.0", "0.3.0", bot.__version__} <= {folder.name for folder in RELEASES}


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)  # The first had no league.
def test_its_league_gives_the_same_table(release, desk):
    rank_ics = {each["name"]: each["rank_ic"] for each in ask(desk, "league")["entrants"]}
    assert rank_ics == pytest.approx(json.loads((release / "league.json").read_text())) and all(rank_ics.values())


def test_its_files_have_no_mistakes(desk):
    assert ask(desk, "check")["problems"] == []


def test_its_ledgers_give_the_same_hash_and_the_same_book(release, desk):
    for profile, answers in json.loads((release / "ledgers.json").read_text()).items():
        for command, pinned in answers.items():
            found = ask(desk, "ledger", command, "--profile", profile)
            assert {name: found[name] for name in pinned} == pinned


def test_its_archived_account_opens(desk):
    (archive,) = (desk / "memory/cautious/archive").iterdir()
    assert ask(desk, "ledger", "verify", "--profile", "cautious", "--archive", archive.name)["events"] > 0


def test_its_published_figures_still_follow_from_its_ledgers(desk):
    for board in map(ask(desk, "score")["profiles"].get, PROFILES):
        assert board["published_at"] and board["shadows"] and board["trades"]


def test_its_packets_and_plans_still_have_the_hashes_that_its_ledgers_name(desk):
    for profile in PROFILES:
        named = {f"packets/{each['packet_id']}": each["packet_sha256"] for each in events(desk, profile, "Researched")}
        named |= {f"plans/{each['plan_id']}": each["plan_sha256"] for each in events(desk, profile, "PlanAdopted")}
        assert len(named) > 2
        for name, sha256 in named.items():
            (document,) = ask(desk, "research", "validate", desk / "memory" / profile / f"{name}.json")["documents"]
            assert document["sha256"] == sha256


def test_its_dashboard_shows_the_debates(desk, tmp_path):
    ask(desk, "site", "--out", tmp_path / "site")
    packet = json.loads(min((desk / "memory/cautious/packets").iterdir()).read_text())
    summary = packet["studies"][0]["turns"][-1]["summary"]
    assert summary[:40] in (tmp_path / "site/cautious" / f"decisions-{packet['id'][:7]}.html").read_text()


def test_it_trades_on_and_passes_over_none_of_its_files(release, desk, tmp_path, proxy, models, caplog):
    """A cache, a lesson or an outbox that cannot be read is only a warning, so there must be none."""
    live = trading(tmp_path, proxy, date(2026, 3, 13))
    models.mount(proxy)
    live.env = models.env | Finnhub(proxy).env | Telegram(proxy).env
    history = History(FolderStore(desk), "aggro")
    before, vetoes = history.whole().head.seq, len(events(desk, "aggro", "PlanVetoed"))
    for when in ("08:10", "16:30"):
        ran = live.run(when, profile="aggro", clone=desk).ok()
    assert "weekly" in ran.json["done"] and ran.json["publish"]["published"]
    said = [record.message for record in caplog.records if record.name.startswith("bot.")]
    # Research outruns Groq's free 8,000 tokens a minute, and a notice of the wait is no fault in a file.
    assert [line for line in said if not re.fullmatch(r"Waiting \d\d? s for the quota of \S+", line)] == []
    assert len(events(desk, "aggro", "PlanVetoed")) == vetoes + 1
    board = ask(desk, "score")["profiles"]["aggro"]
    assert board["published_at"] > before and board["shadows"]["days"][-1] == "2026-03-13"
    days = ShadowFiles(FolderStore(desk), "aggro").read().days
    assert days[-1].strategy.shortlists
    if release.name == "0.1.0":  # It did not judge the strategy apart, so only the new days have leads.
        assert not days[0].strategy.shortlists


def test_new_lines_extend_its_chain_and_leave_the_old_ones_as_they_were(release, desk):
    """The second line turns the month, so the third starts from a checkpoint of today's version."""
    folder, calendar = desk / "memory/aggro/ledger", Calendar(STOCKS)
    old = (folder / "2026-03.jsonl").read_bytes()
    history = History(FolderStore(desk), "aggro")
    for day in (date(2026, 3, 31), date(2026, 4, 1), date(2026, 4, 2)):
        ledger = Ledger(history.store, "aggro", SimulatedClock(calendar.at(day)), calendar)
        ledger.record(Noted("NO_PRICES", "A line of today's version."))
        ledger.commit("Note")
    assert (folder / "2026-03.jsonl").read_bytes().startswith(old)
    versions = [version for version, _ in groupby(entry.v for entry in history.whole().entries())]
    assert versions == {"0.1.0": [1, 3], "0.2.0": [2, 3], "0.3.0": [3]}[release.name]
    assert list(history.recent().months) == ["2026-04"]
    pinned = json.loads((release / "ledgers.json").read_text())["aggro"]["show"]
    assert ask(desk, "ledger", "show", "--profile", "aggro")["cash"] == pinned["cash"]
    (folder / "2026-03.jsonl").write_bytes((folder / "2026-03.jsonl").read_bytes().replace(b"MSFT", b"MSFU", 1))
    assert "it was edited" in bullpen("ledger", "verify", "--profile", "aggro", "--desk", desk).err


def test_its_caches_are_still_read(desk):
    store, day = FolderStore(desk), date(2026, 3, 6)
    records = Records(desk, "aggro", private=False)
    assert records.calls(day) and records.answers(day) and shared.find(store, day, "KO")
    assert last_profile(store, "aggro") and PlanStore(store, "aggro").briefing()


def trading(tmp_path, proxy, day):
    return LiveDesk(tmp_path, proxy, rising=("AAPL", "MSFT", "KO"), falling=(), remote=False, day=day)


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda folder: folder.name)  # 0.2.0 changed the method.
def test_an_upgrade_is_no_change_of_policy_or_strategy(desk, tmp_path, proxy, models):
    live = trading(tmp_path, proxy, date(2026, 3, 13))
    models.mount(proxy)
    live.env, before = models.env, len(events(desk, "aggro", "SetupChanged"))
    live.run("08:10", profile="aggro", clone=desk).ok()
    assert len(events(desk, "aggro", "SetupChanged")) == before and not events(desk, "aggro", "TermsDropped")


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)  # 0.3.0 brought portfolios.
def test_its_portfolio_trades_on_from_its_state(desk, tmp_path, proxy):
    """The strategy has counted six decisions in its state, and holds KO after an odd number only."""
    live, before = trading(tmp_path, proxy, date(2026, 3, 9)), len(events(desk, "mix"))
    history = History(FolderStore(desk), "mix")
    assert history.recent().book.holdings.keys() == {"AAPL"}
    live.run("09:55", profile="mix", clone=desk).ok()
    assert History(FolderStore(desk), "mix").recent().book.holdings.keys() == {"AAPL", "KO"}
    assert json.loads(events(desk, "mix", "StateKept")[-1]["state"]) == {"decisions": 7}
    assert not [each for each in events(desk, "mix")[before:] if each["type"] in ("SetupChanged", "AlertRaised")]


@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda folder: folder.name)  # 0.3.0 brought the watch list.
def test_its_daily_report_opens_and_its_first_calls_are_judged(release, desk, tmp_path, proxy, models):
    pinned, report = json.loads((release / "watchlist.json").read_text()), ask(desk, "watchlist")["report"]
    assert {name: report[name] for name in pinned} == pinned
    live = trading(tmp_path, proxy, date(2026, 3, 31))
    models.mount(proxy)
    live.env = models.env
    live.at("08:32").bullpen("watchlist", "run", clone=desk).ok()
    outcomes = json.loads((desk / "memory/watch-list/calls/2026-03-31.json").read_text())["outcomes"]
    assert {(each["symbol"], each["day"]) for each in outcomes} == {("AAPL", "2026-02-26"), ("KO", "2026-02-26")}


@pytest.mark.parametrize("when", ["Mon 09:55", "Tue 09:55"])
def test_a_desk_that_traded_weights_trades_on_with_no_invented_terms(tmp_path, proxy, when):
    """0.2.0 bought 10% each of AAPL and KO in February. On Monday, 2 March, it planned to halve KO and add MSFT."""
    desk = shutil.copytree(Path(__file__).parent / "0.2.0-weights/desk", tmp_path / "copy")
    live, before = trading(tmp_path, proxy, date(2026, 3, 2)), len(events(desk, "aggro"))

    def holdings_after(moment):
        live.run(moment, profile="aggro", clone=desk).ok()
        return History(FolderStore(desk), "aggro").recent().book.holdings

    held = holdings_after(when)
    assert {symbol: round(each.qty * 200 / 1000) for symbol, each in held.items()} == {"AAPL": 10, "KO": 5, "MSFT": 10}
    assert not any(each.thesis for each in held.values())
    assert holdings_after("2026-04-01 09:55").keys() == {"MSFT"}
    new = events(desk, "aggro")[before:]
    assert not [each for each in new if each["type"] in ("SetupChanged", "Researched", "AlertRaised")]
    ask(desk, "ledger", "verify", "--profile", "aggro")
    ask(desk, "site", "--out", tmp_path / "site")
    pages = "".join(path.read_text() for path in (tmp_path / "site").rglob("*.html"))
    assert "MSFT" in pages and "1,000,000,000" not in pages
