"""What a desk carries from run to run, and from one profile to the other."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from bot.adapters.stores.folder import FolderStore
from bot.adapters.stores.memory import MemoryStore
from bot.core.lessons import Lesson
from bot.core.market import Instrument
from bot.research.lessons import MAX_RECALLED, MONTHS_RECALLED, Lessons, relevant
from tests.support import markets
from tests.support.cli import bullpen, events, new_desk
from tests.support.models import Models

NOW = datetime(2025, 3, 20, 12, tzinfo=UTC)


@pytest.fixture
def desk(tmp_path):
    """AAA gaps down through its stop on 5 March, and SPY gains 2% that day."""
    prices = {"AAA": markets.scaled(markets.rising(), "2025-03-05", 0.85), "BBB": markets.rising(start=50)}
    markets.write_folder(tmp_path / "data", prices | {"SPY": markets.scaled(markets.flat(), "2025-03-05", 1.02)})
    return new_desk(tmp_path / "desk")


@pytest.fixture
def models(desk, monkeypatch):
    with Models() as server:
        settings = f'version = 1\nprovider = "groq"\nbase_url = "{server.url}"\nrounds = 1\ncooldown_days = 0\n'
        (desk / "policy/agents.toml").write_text(settings)
        monkeypatch.setenv("GROQ_API_KEY", server.env["GROQ_API_KEY"])
        yield server


def run(desk, now, *command, profile="cautious"):
    where = ("--desk", desk, "--data", desk.parent / "data", "--now", f"2025-03-{now}")
    return bullpen(*(command or ["run"]), "--profile", profile, "--json", *where).ok()


def lessons(desk):
    return [json.loads(line) for line in (desk / "memory/cautious/lessons/2025-03.jsonl").read_text().splitlines()]


def lose_on_aaa(desk):
    for now in ("03T09:35", "05T09:35", "05T16:30"):
        run(desk, now)


def test_a_closed_position_is_recorded_once_with_its_thesis_beside_the_benchmark(desk):
    lose_on_aaa(desk)
    run(desk, "06T16:30")
    (lesson,), (closed,) = lessons(desk), events(desk, kind="PositionClosed")
    bought = next(each for each in events(desk, kind="BuyJudged") if each["facts"]["symbol"] == "AAA")
    assert lesson["thesis"] == bought["thesis"]["text"]
    assert lesson["return_pct"] == round(100 * float(closed["profit"]) / float(closed["invested"]), 2) < -14
    assert (lesson["benchmark_return_pct"], lesson["split_distorted"], lesson["text"]) == (2, False, "")


def win_by_the_dividend(desk):
    """AAA's fall through its stop is a dividend of $40 a share, and SPY pays 1% on the same day."""
    (desk.parent / "data/dividends.csv").write_text("symbol,ex_date,amount\nAAA,2025-03-05,40\nSPY,2025-03-05,5\n")
    (desk.parent / "data/basis.txt").write_text("prices: as traded\n")
    lose_on_aaa(desk)
    (closed,) = events(desk, kind="PositionClosed")
    profit, dividends, invested = (float(closed[name]) for name in ("profit", "dividends", "invested"))
    assert profit < 0 < profit + dividends
    return round(100 * profit / invested, 2), round(100 * (profit + dividends) / invested, 2)


def test_a_trade_that_its_dividend_made_a_winner_is_a_winner_in_its_lesson(desk):
    _, result = win_by_the_dividend(desk)
    (lesson,) = lessons(desk)
    assert (lesson["return_pct"], lesson["benchmark_return_pct"]) == (result, 3)


def test_a_stored_lesson_without_dividends_reaches_the_models_with_its_trades_result(desk, models):
    without, result = win_by_the_dividend(desk)
    old = Lesson(**lessons(desk)[0] | {"version": 1, "return_pct": without, "benchmark_return_pct": 2})
    Lessons(FolderStore(desk), "cautious").replace(old)
    run(desk, "06T08:00", "propose", "--symbols", "AAA")
    for role in ("trader", "risk_manager", "lesson"):
        assert f"{result:+.1f}%; SPY +2.0% without dividends." in models.asked(role)[-1].prompt
    assert lessons(desk)[0]["return_pct"] == without


def test_a_models_lesson_and_the_pinned_notes_reach_later_prompts(desk, models):
    (desk / "memory/reference/unpinned.md").write_text("Smuggled advice.")
    models.change("lesson", text="Mind the gap.")
    lose_on_aaa(desk)
    for now in ("06T08:00", "07T08:00"):
        run(desk, now, "propose", "--symbols", "AAA")
    assert len(models.asked("lesson")) == 1
    assert sum(each["calls"] for each in events(desk, kind="Researched")) == len(models.calls)
    for role in ("trader", "risk_manager"):
        prompt = models.asked(role)[-1].prompt
        assert "SPY +2.0%" in prompt
        assert "Lesson: Mind the gap." in prompt
        assert "One closed trade is mostly luck" in prompt
    assert not any("Smuggled" in call.text for call in models.calls)


def test_a_failed_lesson_costs_no_plan(desk, models):
    models.on("lesson", lambda call: "Not JSON.")
    lose_on_aaa(desk)
    assert run(desk, "06T08:00", "propose", "--symbols", "AAA").json["plan"]
    assert models.asked("lesson")
    assert lessons(desk)[0]["text"] == ""


def lesson(symbol, days_ago, **more):
    at = NOW - timedelta(days=days_ago)
    facts = {"opened": at.date(), "closed": at.date(), "return_pct": 1, "benchmark_return_pct": 0, "confidence": None}
    prose = {"plan_id": "", "thesis": "", "counterargument": "", "exit_reason": "stop", "benchmark": "SPY"}
    fields = facts | prose | {"split_distorted": False} | more
    return Lesson(version=1, id=f"{symbol} {days_ago}", symbol=symbol, recorded_at=at, **fields)


def test_recall_opens_a_years_files_of_a_ten_year_desk_and_nothing_from_the_future(monkeypatch):
    store, opened = MemoryStore(), []
    book = Lessons(store, "cautious")
    for days_ago in range(3650, 0, -10):
        book.add(lesson("OLD", days_ago))
    book.add(lesson("NOW", 1, text="Hindsight.", text_at=NOW + timedelta(hours=1)))
    book.add(lesson("LATER", -1))
    read = store.read
    monkeypatch.setattr(store, "read", lambda path: opened.append(path) or read(path))
    known = book.known_at(NOW)
    assert len(opened) == MONTHS_RECALLED
    assert (known[0].symbol, known[0].text) == ("NOW", "")


def test_the_same_symbol_comes_first_then_the_sector_and_never_a_distorted_result():
    sectors = {"A": "Energy", "B": "Energy", "C": "Health Care"}
    instruments = {s: Instrument(symbol=s, name=s, sector=sector, kind="stock") for s, sector in sectors.items()}
    known = [lesson("A", 0, split_distorted=True), *(lesson(s, n + 1) for n, s in enumerate("CDEBAAA"))]
    chosen = relevant(known, {"A"}, instruments)
    assert [each.id for each in chosen] == ["A 5", "A 6", "B 4", "C 1", "D 2"][:MAX_RECALLED]


def test_a_split_that_the_broker_missed_labels_the_outcome_if_the_feed_tells_of_it_too_late(live):
    live.run("09:35").ok()
    live.run("16:30").ok()
    live.at("Tue 09:31").set_price("AAPL", 100)
    live.run("09:35")
    live.market.add_split("AAPL", live.today(), 2)
    live.run("16:30")
    recorded = Lesson.model_validate_json(live.read("memory/cautious/lessons/2026-03.jsonl"))
    assert recorded.split_distorted
    assert "distorted by a split" in recorded.line()


def test_ten_years_of_lessons_make_no_longer_a_prompt_than_one_month(desk, models):
    book, sizes = Lessons(FolderStore(desk), "cautious"), []
    prose = {"thesis": "It rises. " * 40, "text": "Mind the gap. " * 17}
    for now, days in (("20T08:00", range(10, 40)), ("20T08:10", range(40, 3650, 7))):
        for days_ago in reversed(days):
            book.add(lesson(f"S{days_ago % 9}", days_ago, **prose))
        run(desk, now, "propose", "--symbols", "AAA", "--dry-run")
        shutil.rmtree(desk / ".bullpen/models")  # An identical prompt would be answered from the cache.
        sizes.append([len(models.asked(role)[-1].text) for role in ("bull", "trader", "risk_manager")])
    assert models.asked("trader")[-1].prompt.count("Lesson: ") == MAX_RECALLED
    assert (len(models.asked("trader")), sizes[0]) == (2, sizes[1])


def test_the_second_profile_reuses_the_study_and_its_gateway_accepts_the_sources(desk, models):
    run(desk, "03T09:35")
    (answers,) = (desk / "memory/shared").rglob("answers-*")
    answers.unlink()  # The cache of single answers would spare the same calls.
    run(desk, "03T09:50", profile="aggro")
    first, second = (events(desk, name, "Briefed")[0]["sources"] for name in ("cautious", "aggro"))
    assert first == second
    assert (len(models.asked("research_manager")), len(models.asked("trader"))) == (2, 2)
    assert {fill["symbol"] for fill in events(desk, "aggro", "Filled")} == {"AAA", "BBB"}


def test_other_settings_share_the_evidence_but_not_the_study(desk, models):
    with (desk / "policy/profiles/aggro.toml").open("a") as file:
        file.write('prompts.research_manager = "Be bold."\n')
    run(desk, "03T08:00")
    run(desk, "03T08:10", profile="aggro")
    assert sum("Be bold." in call.prompt for call in models.asked("research_manager")) == 2


def forge(content):
    shared = json.loads(content)
    shared["dossier"]["sources"][0]["figures"]["close"] = 1.0
    return json.dumps(shared)


@pytest.mark.parametrize(
    ("damage", "now", "warning"),
    [(str, "03T09:50", ""), (forge, "03T08:10", "No ledger vouches"), (lambda _: "{", "03T08:10", "cannot be read")],
)
def test_old_forged_or_unreadable_evidence_is_fetched_afresh(desk, caplog, damage, now, warning):
    run(desk, "03T08:00")
    for file in (desk / "memory/shared/research").iterdir():
        file.write_text(damage(file.read_text()))
    run(desk, now, profile="aggro")
    first, second = (events(desk, name, "Briefed")[0]["sources"] for name in ("cautious", "aggro"))
    assert second
    assert set(first).isdisjoint(second)
    assert warning in caplog.text


def test_earlier_days_research_and_old_call_logs_are_pruned(desk, models):
    logs = desk / "memory/shared/models/cautious"
    logs.mkdir(parents=True)
    for day in ("2024-03-01", "2025-02-28"):
        (logs / f"calls-{day}.jsonl").touch()
    for now in ("03T08:00", "04T08:00"):
        run(desk, now, "propose", "--symbols", "BBB")
    assert [file.name for file in (desk / "memory/shared/research").iterdir()] == ["2025-03-04-BBB.json"]
    assert min(file.name for file in logs.glob("calls-*")) == "calls-2025-02-28.jsonl"


def test_where_the_broker_pays_no_dividends_the_lessons_benchmark_gets_none(live):
    live.run("09:35").ok()
    live.run("16:30").ok()
    live.at("Tue 09:31").set_price("AAPL", 170)
    live.market.add_dividend("SPY", live.today(), 50)
    live.run("09:35")
    live.run("16:30")
    recorded = Lesson.model_validate_json(live.read("memory/cautious/lessons/2026-03.jsonl"))
    assert recorded.return_pct == -15 and abs(recorded.benchmark_return_pct) < 1
