import json
import shutil
from datetime import date, time
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.adapters.clocks import SimulatedClock
from bot.adapters.feeds.edgar_figures import accounts_history
from bot.adapters.feeds.recorded import RecordedFeed, universe_of
from bot.adapters.files.folder import load_dataset
from bot.core.calendar import Calendar
from bot.core.company import Company, CurrentReport, Filings, InsiderTrade
from bot.core.market import STOCKS, Bars, Reorganization
from bot.core.yields import Yields
from bot.research.dossiers import EvidenceFetcher
from bot.research.screen import Screen
from tests.support import cli
from tests.support.markets import flat, scaled, write_folder
from tests.support.models_desk import evidence_desk, set_agents, turns_of

CALENDAR = Calendar(STOCKS)
ANALYSTS = ["market", "fundamentals", "news", "social"]


def dossier_of(symbol, dataset, day, at=time(8)):
    day = date.fromisoformat(day)
    clock, universe = SimulatedClock(CALENDAR.at(day, at)), universe_of(dataset, CALENDAR)
    feed = RecordedFeed(dataset, clock, CALENDAR)
    screen = Screen(feed, universe.instruments, CALENDAR, day)
    return EvidenceFetcher(feed, screen, universe, STOCKS, day, clock.now()).dossier(symbol, ANALYSTS)


@pytest.fixture(scope="module")
def snowflake(specs):
    facts = json.loads((specs / "responses" / "sec-companyfacts-SNOW.json").read_bytes())["facts"]
    accounts = accounts_history(facts, date(2023, 1, 1), date(2025, 12, 31))
    return Company(1, accounts, Filings("test", "Snowflake Inc.", [], [], date.min))


def test_every_role_sees_the_fall_and_the_name_on_the_morning_after_the_tariffs(market, tmp_path, models):
    data = tmp_path / "data"
    shutil.copytree(market / "raw", data)
    shutil.copy(market / "news.jsonl", data)
    where = ("--desk", cli.new_desk(tmp_path / "desk", "ACTIVE"), "--data", data, "--now", "2025-04-03T11:00")
    cli.bullpen("propose", "--profile", "cautious", "--symbols", "AAPL", "--rounds", 1, *where, *models.flags).ok()
    assert len(models.calls) == 10
    for call in models.calls:
        assert "latest_price=205.54 change_today_pct=-8.2" in call.prompt and "Apple Inc." in call.prompt
    for role in ("bull", "bear"):
        prompt = models.asked(role)[0].prompt
        assert "rsi_14=48.97" in prompt and "gap_pct=-8.2" in prompt and "benchmark_change_today_pct=-3.44" in prompt
        assert "Hit by Tariffs" in prompt and "worth streaming" not in prompt


def test_a_spin_off_is_never_shown_as_a_fall(tmp_path):
    level = {day: [100, 101, 99, 100] for day in flat()}
    prices = {"AAA": scaled(level, "2025-03-05", 0.8), "NEW": flat("2025-03-05", price=20), "SPY": flat()}
    spin_off = Reorganization("AAA", date(2025, 3, 5), "spin_off", (("AAA", Decimal(1)), ("NEW", Decimal(1))))
    dataset = replace(load_dataset(write_folder(tmp_path, prices)), actions=(spin_off,))
    before = dossier_of("AAA", dataset, "2025-03-05").source("market")
    assert before.figures["close"] == before.figures["sma_50"] == 100  # Its size is not known until the open.
    during = dossier_of("AAA", dataset, "2025-03-05", time(11)).source("market")
    assert during.figures["latest_price"] == 80 and "spins off" in during.notes[0]
    assert not {"change_today_pct", "gap_pct"} & during.figures.keys()
    for day in ("2025-03-06", "2025-03-10"):
        after = dossier_of("AAA", dataset, day).source("market")
        assert after.figures["close"] == after.figures["sma_50"] == 80 and after.figures["atr_14"] == 1.6
        assert {after.figures[f"return_{days}d_pct"] for days in (1, 5, 20, 50)} == {0}
        assert after.notes[-1].endswith(" 100" * 13 + ".")


# Worked by hand from the filings' rows, in thousands. Revenue is added up by quarter, which the product does not do.
BY_HAND = {
    "2023-06-15": (
        325_900,
        497_248 + 557_028 + (2_065_659 - 1_476_647) + 623_599,
        545_639 - 184_613 + 299_444,
        25_128 - 7_413 + 6_970,
    ),
    # The yearly report was filed on this very day, so it is not known yet.
    "2025-03-21": (
        330_100,
        (2_806_489 - 2_031_790) + 828_709 + 868_823 + 942_094,
        848_122 - 503_542 + 527_039,
        35_086 - 22_014 + 35_002,
    ),
    "2025-06-02": (
        333_700,
        868_823 + 942_094 + (3_626_396 - 2_639_626) + 1_042_074,
        959_764 - 355_468 + 228_373,
        46_279 - 16_519 + 44_989,
    ),
}


@pytest.mark.parametrize("day", BY_HAND)
def test_valuations_match_a_calculation_by_hand_and_a_split_changes_none(snowflake, tmp_path, day):
    shares, revenue, cash, spending = BY_HAND[day]
    value, prices = 170 * shares, flat("2023-01-03", "2025-06-30", 170)
    whole = write_folder(tmp_path / "whole", {"SNOW": prices}, splits=[])
    split = write_folder(tmp_path / "split", {"SNOW": scaled(prices, day, 0.1)}, splits=[f"SNOW,{day},10"])
    for folder in (whole, split):
        dossier = dossier_of("SNOW", replace(load_dataset(folder), companies={"SNOW": snowflake}), day)
        source = dossier.source("fundamentals")
        assert {name: each for name, each in source.figures.items() if name.endswith(("_x", "_bn"))} == {
            "market_value_usd_bn": round(value / 1e6, 1),
            "price_to_sales_x": round(value / revenue, 2),
            "price_to_cash_flow_x": round(value / cash, 2),
            "price_to_free_cash_flow_x": round(value / (cash - spending), 2),
        }
        assert "no earnings multiple" in source.notes[-1] and dossier.name == "Snowflake Inc."
    if day == "2025-06-02":
        assert source.notes[0].endswith("2025-04-30: $674M, $734M, $775M, $829M, $869M, $942M, $987M, $1.04B.")
        assert source.notes[1].endswith("-34%, -29%, -22%, -38%, -36%, -34%, -33%, -41%.")


def test_prices_that_a_later_split_may_have_shrunk_give_no_valuation(snowflake, tmp_path):
    folder = write_folder(tmp_path, {"SNOW": flat("2023-01-03", "2025-06-30", 170)})
    dossier = dossier_of("SNOW", replace(load_dataset(folder), companies={"SNOW": snowflake}), "2025-06-02")
    source = dossier.source("fundamentals")
    assert source.figures and not any(name.endswith(("_x", "_bn")) for name in source.figures)
    assert "the prices at which it traded are unknown" in source.notes[-1]


@pytest.mark.parametrize("day", ["2024-05-31", "2024-06-07", "2024-06-10", "2025-04-03"])
def test_no_source_sees_anything_that_came_later(market, snowflake, day):
    """NVDA split on 2024-06-10. It is given another company's filings, and made-up events and yields on every day."""
    cut, real = date.fromisoformat(day), load_dataset(market / "raw")
    days = [date.fromordinal(cut.toordinal() + n) for n in range(-60, 60)]
    reports = [CurrentReport(each, ("2.02",) if each.day == 3 else ("8.01",), "") for each in days]
    trades = [InsiderTrade(each, "buy", each.day * 1e6, "1", "Director", "") for each in days]
    company = replace(snowflake, filings=Filings("test", "", reports, trades, date.min))
    news = {"NVDA": load_dataset(market, ["AAPL"]).headlines["AAPL"]}
    whole = replace(real, companies={"NVDA": company}, headlines=news, yields=[Yields(d, d.day, d.day) for d in days])

    def altered(bars):
        later, from_today = bars.days > cut.toordinal(), bars.days >= cut.toordinal()
        rest = (each * (1 + 2 * from_today) for each in (bars.high, bars.low, bars.close, bars.volume))
        return Bars(bars.days, bars.open * (1 + 2 * later), *rest)

    filings = replace(company.filings, reports=reports[:60], insider_trades=trades[:60])
    past = replace(
        whole,
        bars={symbol: altered(bars) for symbol, bars in real.bars.items()},
        actions=tuple(action for action in real.actions if action.ex_date <= cut),
        companies={"NVDA": Company(1, [each for each in company.accounts if each.filed < cut], filings)},
        headlines={"NVDA": [each for each in news["NVDA"] if each.day < cut]},
        yields=whole.yields[:60],
    )
    for at in (time(8), time(11)):
        seen = dossier_of("NVDA", whole, day, at)
        assert seen == dossier_of("NVDA", past, day, at)
        assert {"market", "setting", "fundamentals", "events"} <= {source.kind for source in seen.sources}
        figures = seen.source("market").figures
        assert ("latest_price" in figures) == (at == time(11))
        assert abs(figures.get("change_today_pct", 0)) < 10 and 0.3 < figures["volume_vs_usual_x"] < 3


def propose(desk, models, profile="cautious"):
    arguments = ("--profile", profile, "--symbols", "AAPL", "--rounds", 1, *models.flags, "--json")
    (study,) = desk.bullpen("propose", *arguments).ok().json["packet"]["studies"]
    return {source["kind"]: source for source in study["sources"]}


def test_a_review_shows_why_it_was_bought_and_what_followed_to_its_own_profile_only(tmp_path, proxy, models):
    desk = evidence_desk(tmp_path, proxy)
    desk.env |= desk.alpaca.open_account().env("aggro")
    desk.run("08:00").ok()
    desk.run("09:35").ok()
    (intent,) = desk.plan()[1]["intents"]
    desk.at("Tue 09:40").set_price("AAPL", 204)
    desk.at("10:10").set_price("AAPL", 210)
    sources = propose(desk, models)
    assert sources["holding"]["figures"] == pytest.approx(
        {
            "days_held": 1,
            "entry_price": 200,
            "exit_level_price": float(intent["exit_level"]),
            "target_price": float(intent["target"]),
            "return_since_entry_pct": 5,
            "best_since_entry_pct": 5,
            "worst_since_entry_pct": 0,
            "benchmark_since_entry_pct": 0,
        },
        abs=0.02,
    )
    assert [sources["market"]["figures"][name] for name in ("gap_pct", "change_today_pct")] == [2, 5]
    for role in ("bull", "bear", "research_manager"):
        assert f"Bought because: {intent['thesis']}" in models.asked(role)[0].prompt
    assert "return_since_entry_pct=" in models.asked("trader")[0].prompt
    del sources["holding"]
    assert propose(desk.at("10:12"), models, profile="aggro") == sources
    assert "Bought because" not in models.asked("research_manager")[1].prompt


def test_what_fails_is_named_as_unavailable_and_the_rest_is_shown(tmp_path, proxy, models):
    desk = evidence_desk(tmp_path, proxy, remote=False).at("10:00")
    desk.treasury.is_down = True
    desk.edgar.file("AAPL", date(2026, 2, 10), "4", document="<html>Not XML")
    desk.alpaca.fail("GET */trades/latest", 403, times=9)
    sources = propose(desk, models)
    prompt = models.asked("research_manager")[0].prompt
    assert "The latest trade is unavailable" in prompt and "yield curve is unavailable" in prompt
    assert "latest_price" not in prompt and "yield_10y" not in prompt and "price_to_earnings_x=25.49" in prompt
    # The purchase was filed before the form that cannot be read, so the totals say how far back they go.
    assert sources["events"]["figures"]["insider_purchases_usd_m"] == 0 and "filed since 2026-02-11" in prompt


def test_depth_and_an_own_prompt_allow_longer_evidence_and_answers(tmp_path, proxy, models):
    desk = evidence_desk(tmp_path, proxy, remote=False).at("08:00")

    def lengths():
        arguments = ("--profile", "cautious", "--symbols", "AAPL", "--rounds", 1, "--dry-run", "--json")
        turns = turns_of(desk.bullpen("propose", *arguments, *models.flags).ok().json["packet"])
        return {role: len(turns[role]["summary"]) for role in ("bull", "bear")}

    for number in range(9):
        desk.market.add_news("AAPL", f"AAPL opens plant{number} in town{number}")
    set_agents(desk.owner, "[prompts]", 'bull = "Write five hundred words."')
    for role in ("bull", "bear"):
        models.change(role, summary="x" * 2000)
    said = [lengths()]
    set_agents(desk.owner, 'depth = "deep"')
    said.append(lengths())
    (own, _), (usual, deep) = models.asked("bull"), models.asked("bear")
    assert own.prompt.endswith("Write five hundred words.")
    assert said == [{"bull": 2000, "bear": 450}, {"bull": 1350, "bear": 1350}]
    assert usual.cap < deep.cap < own.cap and "at most 180 words" in deep.prompt
    assert [call.prompt.count('"benzinga"') for call in (usual, deep)] == [8, 17]
    assert ("bought shares worth $2.36M" in usual.prompt, "bought shares worth $2.36M" in deep.prompt) == (False, True)
