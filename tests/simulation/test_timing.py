"""A portfolio's verdict on its timing: the statistic, its error rates, and the commands that show it."""

import json
import re
from datetime import date, timedelta

import numpy as np
import pytest
from msgspec.structs import replace

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.adapters.stores.folder import FolderStore
from bot.analytics import timing
from bot.analytics.shadow_record import ShadowFiles
from bot.core import events as e
from bot.core.market import Dividend
from bot.research.strategies.strategy import strategy_of
from bot.simulation.backtest import Backtest
from bot.simulation.market import DateRange
from bot.simulation.shadows.advance import score_backtest, work_out
from bot.simulation.synthetic import write_market
from tests.support import timing_worlds as worlds
from tests.support.cli import bullpen
from tests.support.paper_desk import PaperDesk

PROFILES = load_profiles(TEMPLATE)
SPRING = DateRange(date(2025, 1, 2), date(2025, 3, 31))
BY_THE_DATE = """
def weights(market, book):
    return {market.symbols[market.day.day % 2]: 0.9 if market.day.day % 3 else 0.2}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_market(folder := tmp_path_factory.mktemp("market"), date(2024, 6, 1), date(2025, 12, 31), 3, 3)
    return folder


@pytest.fixture(scope="module")
def dataset(folder):
    return load_dataset(folder)


def by_the_date(market, book):
    """It leaves its weights alone on some days, which then drift."""
    day = market.day.day
    return None if day % 5 == 0 else {market.symbols[day % 2]: 0.9 if day % 3 else 0.2}


def traded(dataset, weights=by_the_date, span=SPRING, profile=PROFILES["portfolio"]):
    test = Backtest(dataset, profile, span, strategy=strategy_of(weights))
    test.run()
    return test


def record_of(test, entries=None):
    work_out(test.desk, entries or test.desk.ledger.recorded)()
    return ShadowFiles(test.store, test.desk.profile.name).timing()


@pytest.mark.parametrize("delay_days", [0, 1])
def test_a_lead_is_the_weight_less_its_average_times_the_return_less_its_average(dataset, delay_days):
    """A weight that was written after the open, on live prices, earns only from the next open."""
    test, expected = traded(dataset), 0
    opening, *entries = test.desk.ledger.recorded
    written = {x.event.day: x.event.weights for x in entries if type(x.event) is e.StrategyDecided}
    in_force = [next(w for then, w in reversed(written.items()) if then <= day and w is not None) for day in written]
    for symbol in test.desk.universe.instruments:
        bars, paid = dataset.bars[symbol], np.zeros(len(dataset.bars[symbol].days))
        for action in dataset.actions:
            if action.symbol == symbol and isinstance(action, Dividend):
                paid[bars.days == action.ex_date.toordinal()] = action.amount
        returns, first = (bars.open + paid)[1:] / bars.open[:-1] - 1, list(bars.days).index(SPRING.first.toordinal())
        held = [each.get(symbol, 0) for each in in_force[: -1 - delay_days]]
        tilts = [weight - np.mean(held[: at + 1]) for at, weight in enumerate(held)]
        surprises = [returns[at] - returns[:at].mean() for at in range(first + delay_days, first + len(in_force) - 1)]
        expected += np.multiply(tilts, surprises)
    delay = timedelta(hours=3 * delay_days)
    moved = [replace(x, at=x.at + delay) if type(x.event) is e.StrategyDecided else x for x in entries]
    record = record_of(test, [replace(opening, event=replace(opening.event, label="")), *moved])
    assert record.leads == pytest.approx(expected, abs=1e-8) and max(record.leads) > 0.001


def test_week_by_week_gives_the_same_record_as_all_at_once(dataset):
    weekly = traded(dataset)
    entries = weekly.desk.ledger.recorded
    for count, entry in enumerate(entries, 1):
        if isinstance(entry.event, e.Reviewed):
            record_of(weekly, entries[:count])
    assert record_of(weekly) == record_of(traded(dataset))


def test_limits_and_stops_change_the_fills_but_not_the_timing(dataset):
    limited = traded(dataset, profile=PROFILES["cautious"])
    assert any(type(x.event) is e.WeightsSet and x.event.cuts for x in limited.desk.ledger.recorded)
    assert record_of(limited).leads == record_of(traded(dataset)).leads


@pytest.mark.parametrize("profile", ["portfolio", "cautious"])
def test_constant_weights_have_no_timing_however_they_drift(dataset, profile):
    test = traded(dataset, lambda market, book: dict.fromkeys(market.symbols, 1 / 3), profile=PROFILES[profile])
    board = score_backtest(test, 1, 1)
    assert (board.verdict.standing, board.verdict.days, board.sentence) == ("no_timing", 0, timing.NO_TIMING)


@pytest.mark.parametrize(("sign", "standing"), [(1, "ahead"), (-1, "behind")])
def test_a_strategy_that_sees_next_week_is_found(dataset, sign, standing):
    def sees_next_week(market, book):
        def gain(bars):
            at = bars.days.searchsorted(market.day.toordinal())
            return bars.open[at + 5] - bars.open[at]

        return {symbol: 0.3 for symbol in market.symbols if sign * gain(dataset.bars[symbol]) > 0}

    board = score_backtest(traded(dataset, sees_next_week, DateRange(SPRING.first, date(2025, 11, 28))), 1, 1)
    assert board.verdict.standing == standing and "than luck explains" in board.sentence


def test_rules_without_skill_are_seldom_ahead_in_a_rising_market_and_foresight_always_is():
    rules = [worlds.in_or_out(21), worlds.buys_once, worlds.swaps_once, worlds.turns_bold_once, worlds.sees_next_week]
    *lucky, seer = worlds.shares_ever_ahead(np.random.default_rng(1), worlds.rising(4, 0.6), rules, 504, 100)
    assert np.mean(lucky) <= 0.05 and seer == 1


def test_buying_treasury_bills_after_rates_have_risen_is_no_timing(market):
    returns = worlds.funds(market / "funds")(np.random.default_rng(1), 3400)
    bills = np.zeros(returns.shape)
    bills[-1000:, returns.std(axis=0).argmin()] = 1
    assert returns[-1000:][bills[-1000:] > 0].mean() > 2 * returns[:-1000, bills[-1] > 0].mean()
    assert not worlds.leads_of(bills, returns).any()


def test_buying_the_losers_is_no_skill_since_the_averages_cover_the_past_that_the_rule_saw():
    def luck(first):
        """In standard errors, with averages that start on the day `first`."""
        rng, scores = np.random.default_rng(1), []
        for _ in range(20):
            returns = rng.normal(0, 0.01, (timing.WARM_UP_DAYS + 504, 100))
            weights = worlds.buys_losers(rng, returns)
            returns[:first] = np.nan
            leads = worlds.leads_of(weights, returns)[20:]
            scores.append(leads.sum() / np.linalg.norm(leads))
        return np.mean(scores)

    assert abs(luck(first=0)) < 0.5 and luck(first=timing.WARM_UP_DAYS) > 1.5


def test_a_backtest_its_score_and_its_page_give_one_verdict_and_no_roles(folder, tmp_path):
    (idea := tmp_path / "idea.py").write_text(BY_THE_DATE)
    where = ("--data", folder, "--out", out := tmp_path / "out", "--from", "2025-07-01")
    verdict = bullpen("backtest", idea, "--shadows", 200, "--json", *where).ok().json["verdict"]
    assert verdict["standing"] == "indistinguishable" and verdict["rank"] is None
    assert [path.name for path in out.glob("memory/portfolio/shadows/*")] == ["timing.json"]
    said = " ".join(bullpen("score", "--desk", out).ok().out.split())
    bullpen("site", "--desk", out, "--out", tmp_path / "site").ok()
    page = re.sub(
        r"(?s)<(style|script|nav|footer)\b.*?</\1>|<[^>]+>", " ", (tmp_path / "site/portfolio/score.html").read_text()
    )
    assert verdict["sentence"] in said and "follow from it" in said
    assert verdict["sentence"] in page.replace("&#39;", "'")
    assert not re.findall(r"(?i)\broles?\b|picker|heuristic|agents", said + page)


def test_a_profile_turns_from_a_debate_to_a_portfolio_and_back(tmp_path):
    write_market(folder := tmp_path / "data", date(2024, 6, 1), date(2025, 4, 30), 16, 3)
    desk = PaperDesk(tmp_path, folder)
    profile, files = desk.root / "policy/profiles/cautious.toml", ShadowFiles(FolderStore(desk.root), "cautious")
    debate = profile.read_text()
    portfolio = debate + '\n[agents]\nstrategy = "idea"\n'
    (desk.root / "policy/strategies").mkdir(exist_ok=True)
    (desk.root / "policy/strategies/idea.py").write_text(BY_THE_DATE)

    def week(monday, settings):
        profile.write_text(settings)
        for day in (monday, monday + 1, monday + 4):
            desk.run(f"2025-03-{day:02}T09:35")
        assert "weekly" in desk.run(f"2025-03-{monday + 4:02}T16:30")["done"]
        board = desk.do("score", "--json").ok().json["profiles"]["cautious"]
        assert desk.events("Reviewed")[-1]["verdict"] in (board["sentence"], "")
        return board

    first = week(3, debate)
    second = week(10, portfolio)
    assert first["shadows"] and "timing" in second["sentence"] and not second["shadows"] and not second["credit"]
    assert "timing" in desk.events("Reviewed")[-1]["verdict"] and any(files.timing().leads)
    third = week(17, debate)
    assert third["shadows"]["days"] == third["curves"]["days"] and "days with roles" in third["caveats"][0]
    days = files.read().days
    assert days[4].pickers_exposure > 0 and not any(day.pickers_return for day in days[5:10])
    assert len(json.loads((desk.home / "shadows/books.json").read_text())["pickers"]) == 200
    earlier = files.timing().leads
    week(24, portfolio)
    assert files.timing().leads[: len(earlier)] == earlier and len(files.timing().leads) == 2 * len(earlier)
    assert "SHADOWS_BEHIND" not in {each["code"] for each in desk.events("AlertRaised")}
