from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.risk.buying import PASSING, RULES, judge_buy
from bot.risk.caps import largest_position
from bot.risk.prices import entry_limit
from tests.risk.cases import AGGRO, CAUTIOUS, GOOD, broken_rules, changed

# The order is worth $1,000 and equity is $100,000. The risk at the stop binds first, so some rows move it aside.
NO_STOP_RISK = {"limits": changed(CAUTIOUS, risk_at_stop_pct=D(100))}


def book(limits=CAUTIOUS, **exposure):
    return {"limits": limits, "exposure": {k: D(v) if isinstance(v, str) else v for k, v in exposure.items()}}


def quote(bid, ask, limits=CAUTIOUS):
    return {"limits": limits, "bid": D(bid), "ask": D(ask)}


def fallen_to(equity, unmoved, limits=CAUTIOUS):
    return {**book(limits, equity=equity), unmoved: D(equity)}


# Each row: the rule, facts that it just allows, and facts that it just refuses.
BOUNDARIES = [
    ("SWITCH", {}, {"switch": "RISK_OFF"}),
    ("SWITCH", {}, {"switch": "PAUSED"}),
    ("ACCOUNT", {}, {"account_verified": False}),
    ("ACCOUNT", {}, {"account_blocked": True}),
    ("MARKET_HOURS", {"seconds_to_close": 1800}, {"seconds_to_close": 1799.9}),
    ("MARKET_HOURS", {}, {"seconds_to_close": None}),
    ("INSTRUMENT", {}, {"approved": False}),
    ("INSTRUMENT", {}, {"asset": {"tradable": False}}),
    ("INSTRUMENT", {}, {"asset": None}),
    ("MIN_PRICE", quote("5", "5"), quote("4.99", "4.99")),
    ("QUANTITY", {"qty": D(1)}, {"qty": D(0)}),
    ("QUANTITY", {"qty": D(2)}, {"qty": D("1.5")}),
    ("QUANTITY", {"plan": {"qty": D(10)}}, {"plan": {"qty": D(9)}}),
    ("QUANTITY", {"asset": {"min_value": D(1000)}}, {"asset": {"min_value": D("1000.01")}}),
    ("QUOTE_AGE", {"quote_age_s": 120}, {"quote_age_s": 120.1}),
    ("QUOTE_AGE", {"quote_age_s": -120}, {"quote_age_s": -120.1}),
    ("QUOTE_AGE", {}, {"quote_age_s": None}),
    ("VENUE_DRIFT", {"real_price": D(100), **quote("102", "102")}, {"real_price": D(100), **quote("102", "102.01")}),
    ("VENUE_DRIFT", {"real_price": D(100), **quote("98", "98")}, {"real_price": D(100), **quote("97.99", "97.99")}),
    ("SPREAD", quote("99.825", "100.175"), quote("99.824", "100.175")),
    ("SPREAD", quote("99.70", "100.30", AGGRO), quote("99.70", "100.301", AGGRO)),
    ("SPREAD", quote("100", "100"), quote("100.01", "100")),
    ("SPREAD", {}, quote("0", "100")),
    ("SPREAD", {}, {"bid": None, "ask": None}),
    ("SPREAD", {}, {"limit_price": None}),
    ("MAX_PRICE", {"plan": {"max_price": D(100)}}, {"plan": {"max_price": D("99.99")}}),
    ("PLAN", {}, {"plan": None}),
    ("PLAN", {}, {"plan": {"mismatches": ("thesis",)}}),
    ("PACKET_AGE", {"plan": {"packet_age_s": 14_400}}, {"plan": {"packet_age_s": 14_401}}),
    ("PACKET_AGE", {"plan": {"packet_age_s": -60}}, {"plan": {"packet_age_s": -61}}),
    ("PACKET_AGE", {}, {"plan": {"packet_is_todays": False}}),
    ("PACKET_AGE", {}, {"plan": {"packet_age_s": None}}),
    ("SOURCE_AGE", {"plan": {"market_source_age_s": 7200}}, {"plan": {"market_source_age_s": 7201}}),
    ("SOURCE_AGE", {}, {"plan": {"market_source_age_s": None}}),
    ("UNKNOWN_SOURCE", {}, {"plan": {"unknown_sources": ("AAA:rumour",)}}),
    ("WRONG_FIGURE", {}, {"plan": {"wrong_figures": ("close",)}}),
    ("UNGROUNDED", {}, {"plan": {"ungrounded": ("support at $125",)}}),
    ("SOLD_TODAY", {}, {"sold_today": True}),
    ("ENTRY_FINISHED", {}, {"entry_finished": True}),
    ("OWNERS_HOLDING", {}, {"owners_qty": D(1)}),
    ("RECONCILIATION", {}, {"issues": ("CASH_MISMATCH",)}),
    ("EARNINGS_UNKNOWN", {"earnings": None, "needs_earnings": False}, {"earnings": None}),
    ("EARNINGS_UNKNOWN", {}, {"earnings": {"trading_days_away": -1}}),
    ("EARNINGS_UNKNOWN", {"earnings": {"verified_days_ago": 45}}, {"earnings": {"verified_days_ago": 45.01}}),
    ("EARNINGS_UNKNOWN", {"earnings": {"verified_days_ago": -1}}, {"earnings": {"verified_days_ago": -1.01}}),
    ("EARNINGS_NEAR", {"earnings": {"trading_days_away": 3}}, {"earnings": {"trading_days_away": 2}}),
    ("EARNINGS_NEAR", {}, {"earnings": {"trading_days_away": 0}}),
    ("SPLIT_PENDING", {}, {"split_pending": True}),
    ("SPLIT_PENDING", {}, {"split_pending": None}),
    ("NEW_POSITIONS", book(opened_this_week=2), book(opened_this_week=3)),
    ("NEW_POSITIONS", book(AGGRO, opened_this_week=7), book(AGGRO, opened_this_week=8)),
    ("NEW_POSITIONS", book(opened_this_week=3, opens_position=False), book(opened_this_week=3)),
    ("SHOCK_BREAKER", fallen_to("96000.01", "high_water"), fallen_to("96000", "high_water")),
    ("SHOCK_BREAKER", fallen_to("94000.01", "high_water", AGGRO), fallen_to("94000", "high_water", AGGRO)),
    ("SHOCK_BREAKER", {}, {"shock_tripped": True}),
    ("SHOCK_BREAKER", {}, {"last_equity": None}),
    ("DRAWDOWN_BREAKER", fallen_to("90000.01", "last_equity"), fallen_to("90000", "last_equity")),
    ("DRAWDOWN_BREAKER", fallen_to("80000.01", "last_equity", AGGRO), fallen_to("80000", "last_equity", AGGRO)),
    ("DRAWDOWN_BREAKER", {}, {"high_water": None}),
    ("POSITION", book(position="19000") | NO_STOP_RISK, book(position="19000.01") | NO_STOP_RISK),
    ("SINGLE_ORDER", {"qty": D(150)} | NO_STOP_RISK, {"qty": D(150), "limit_price": D("100.01")} | NO_STOP_RISK),
    ("RISK_AT_STOP", book(position="14000"), book(position="14000.01")),
    ("RISK_AT_STOP", book(AGGRO, position="19000"), book(AGGRO, position="19000.01")),
    ("CASH_FLOOR", book(cash="6000"), book(cash="5999.99")),
    ("CASH_FLOOR", book(AGGRO, cash="3000"), book(AGGRO, cash="2999.99")),
    ("CASH_FLOOR", book(open_buys="94000"), book(open_buys="94000.01")),
    ("DAILY_DEPLOYMENT", book(deployed_today="24000"), book(deployed_today="24000.01")),
    ("DAILY_DEPLOYMENT", book(AGGRO, deployed_today="59000"), book(AGGRO, deployed_today="59000.01")),
    ("SECTOR", book(sector="59000"), book(sector="59000.01")),
    ("SECTOR", book(AGGRO, sector="49000"), book(AGGRO, sector="49000.01")),
    ("SECTOR", {}, book(sector=None)),
]


@pytest.mark.parametrize(("code", "allowed", "refused"), BOUNDARIES, ids=[row[0] for row in BOUNDARIES])
def test_a_rule_allows_one_side_of_its_boundary_and_alone_refuses_the_other(code, allowed, refused):
    assert broken_rules(**allowed) == []
    assert broken_rules(**refused) == [code]


def test_every_rule_has_a_boundary_in_that_table():
    assert {code for code, _, _ in BOUNDARIES} == RULES.keys() >= PASSING


def test_these_are_the_limits_that_ship():
    profiles = load_profiles(TEMPLATE)
    assert (profiles["cautious"].limits, profiles["aggro"].limits) == (CAUTIOUS, AGGRO)


def test_the_risk_at_the_stop_is_the_cap_that_binds():
    assert [largest_position(limits) for limits in (CAUTIOUS, AGGRO)] == [(15, "RISK_AT_STOP"), (20, "RISK_AT_STOP")]


def test_a_verdict_lists_every_violation_with_what_it_saw_and_what_it_needed():
    verdict = judge_buy(replace(GOOD, qty=D(210), switch="PAUSED"), CAUTIOUS)
    assert list(map(str, verdict)) == [
        "SWITCH: PAUSED (needs ACTIVE)",
        "POSITION: 21.00% (needs at most 20%)",
        "SINGLE_ORDER: 21.00% (needs at most 15%)",
        "RISK_AT_STOP: 2.10% (needs at most 1.5%)",
    ]


def test_an_account_without_equity_or_a_holding_without_a_price_refuses():
    assert "ACCOUNT" in broken_rules(**book(equity="0"))
    assert broken_rules(**book(position=None)) == ["POSITION", "RISK_AT_STOP"]


@pytest.mark.parametrize(
    ("ask", "ceiling", "limit"), [("100", "200", "100.30"), ("33.33", "200", "33.42"), ("100", "100.109", "100.10")]
)
def test_the_limit_is_the_lesser_of_the_ask_with_its_allowance_and_the_plans_maximum(ask, ceiling, limit):
    assert entry_limit(D(ask), D(ceiling), D("0.01")) == D(limit)
