"""What the free data plans really serve, and the earnings dates that a buy depends on."""

import math
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.support.live_desk import MONDAY


def refused_for(desk):
    return [violation["code"] for violation in desk.events("BuyJudged")[-1]["violations"]]


@pytest.mark.parametrize(("when", "bid", "ask"), [("09:35", 199, 203), ("10:30", 0, 230)])
def test_a_spread_that_is_wide_only_on_iex_is_bought_at_the_whole_markets_price(desk, when, bid, ask):
    desk.at(when).market.set_quote("AAPL", bid, ask)
    desk.run().ok()
    facts = desk.events("BuyJudged")[-1]["facts"]
    assert desk.books.covered("AAPL") == 24
    assert facts["consolidated"] and Decimal(facts["ask"]) == Decimal("200.01")


def test_a_wide_iex_quote_needs_the_whole_markets_spread_and_a_fresh_trade(desk):
    desk.at("09:35").market.set_quote("AAPL", 197, 200)
    desk.alpaca.fail("GET /v2/stocks/quotes", 403, times=math.inf)
    desk.run().ok()
    assert refused_for(desk) == ["SPREAD"]
    desk.alpaca.heal()
    desk.market.trade_ages["AAPL"] = 121
    desk.run("10:00").ok()
    assert refused_for(desk) == ["QUOTE_AGE"] and not desk.orders()


@pytest.mark.parametrize("days_ago", [46, -2])
def test_a_date_that_the_rule_does_not_trust_takes_no_place_on_the_shortlist(make_desk, days_ago):
    desk = make_desk(rising=("AAPL", "JNJ"))
    rows = {"AAPL": desk.now() - timedelta(days_ago), "JNJ": desk.now() - timedelta(44)}
    lines = [f"{s},{MONDAY + timedelta(43)},https://ir.example/,{at:%Y-%m-%dT%H:%MZ}\n" for s, at in rows.items()]
    desk.edit({"policy/earnings.csv": "symbol,date,source,verified_at\n" + "".join(lines)})
    assert "no trusted coming date: AAPL, KO." in desk.bullpen("doctor", "--json").out
    desk.run("09:35").ok()
    assert desk.events("Briefed")[0]["symbols"] == ["JNJ"] and desk.books.positions == {"JNJ": 24}


def test_slow_price_pages_do_not_outlast_the_lease(live):
    def slowly(_):
        live.moment += timedelta(seconds=9)

    live.market.page_size = 10
    live.alpaca.on("GET /v2/stocks/bars", slowly, times=math.inf)
    live.run("08:00").ok()
    assert len(live.alpaca.asked("GET /v2/stocks/bars")) * 9 > 240 and live.plan()[1]["intents"]
