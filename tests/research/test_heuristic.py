from decimal import Decimal as D
from math import sqrt
from typing import get_args

import pytest

from bot.core.evidence import Role
from tests.support.markets import flat, one_stock, rising, scaled, write_folder
from tests.support.paper_desk import PaperDesk

EARLY = "2025-03-03T08:00"


def proposal(desk, *more):
    return desk.at(EARLY, "propose", "--json", *more).ok().json


def test_all_twelve_roles_speak_and_one_without_evidence_says_so(tmp_path):
    packet = proposal(PaperDesk(tmp_path))["packet"]
    stances = {turn["role"]: turn["stance"] for turn in packet["studies"][0]["turns"] + packet["turns"]}
    assert tuple(stances) == get_args(Role)
    silent = [role for role, stance in stances.items() if stance == "unavailable"]
    assert silent == ["fundamentals_analyst", "news_analyst", "social_analyst"]


def test_bull_and_bear_argue_from_the_figures_of_the_last_close(tmp_path):
    (study,) = proposal(PaperDesk(tmp_path))["packet"]["studies"]
    figures = study["sources"][0]["figures"]
    assert figures["close"] == round(rising()["2025-02-28"][3], 2)
    for role in ("bull", "bear"):
        claims = next(turn["claims"] for turn in study["turns"] if turn["role"] == role)
        assert claims
        assert all(claim["figures"] and claim["figures"].items() <= figures.items() for claim in claims)


def test_a_buys_size_and_levels_come_from_the_settings_and_the_daily_range(tmp_path):
    found = proposal(PaperDesk(tmp_path))
    (buy,), figures = found["plan"]["intents"], found["packet"]["studies"][0]["sources"][0]["figures"]
    close, daily = figures["close"], figures["atr_14"]
    wanted = [close + daily / 2, close - 1.5 * daily * sqrt(20), close + 2 * daily * sqrt(20)]
    assert [float(buy[level]) for level in ("max_price", "exit_level", "target")] == pytest.approx(wanted, abs=0.01)
    assert (D(buy["qty"]), buy["review_date"]) == (5000 // D(buy["max_price"]), "2025-03-31")


@pytest.mark.parametrize(("reports", "dollars"), [("2025-03-31", 2500), ("2025-04-01", 5000)])
def test_earnings_before_the_review_halve_a_buy(tmp_path, reports, dollars):
    (buy,) = proposal(PaperDesk(tmp_path, one_stock(tmp_path / "data", earnings=[f"AAA,{reports}"])))["plan"]["intents"]
    assert D(buy["qty"]) == dollars // D(buy["max_price"])


def test_the_screen_takes_the_strongest_trends_and_the_plan_stops_at_the_weeks_limit(tmp_path):
    prices = {symbol: rising(daily_pct=0.02 * (rank - 1)) for rank, symbol in enumerate("ABCDEFG")}
    found = proposal(PaperDesk(tmp_path, write_folder(tmp_path / "data", prices | {"SPY": flat()})))
    assert [study["symbol"] for study in found["packet"]["studies"]] == list("GFED")
    assert len(found["plan"]["intents"]) == 3
    assert "NEW_POSITIONS is reached" in found["packet"]["notes"][0]


def test_a_falling_stock_is_avoided_and_one_with_too_few_prices_is_not_assessed(tmp_path):
    prices = {"DOWN": rising(daily_pct=-0.3), "NEW": rising("2025-02-03"), "SPY": flat()}
    found = proposal(PaperDesk(tmp_path, write_folder(tmp_path / "data", prices)), "--symbols", "DOWN,NEW")
    down, new = found["packet"]["studies"]
    assert (down["assessment"]["rating"], new["assessment"], found["plan"]) == ("avoid", None, None)
    assert "fewer than 51 days" in new["turns"][0]["summary"]


def test_a_holding_is_researched_again_on_its_review_date_and_sold_if_most_tests_fail(tmp_path):
    prices = {"AAA": scaled(rising(), "2025-03-20", 0.94), "SPY": flat()}
    desk = PaperDesk(tmp_path, write_folder(tmp_path / "data", prices))
    for day in ("03", "28", "31"):
        desk.run(f"2025-03-{day}T09:35")
    assert [event["day"] for event in desk.events("Researched")] == ["2025-03-03", "2025-03-31"]
    assert [fill["reason"] for fill in desk.events("Filled")] == ["entry", "planned"]
