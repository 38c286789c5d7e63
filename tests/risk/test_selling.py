from datetime import date
from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from bot.core.events import Thesis
from bot.core.facts import SellFacts
from bot.risk.selling import RULES, exit_range, judge_sale, price_exit
from tests.risk.cases import AGGRO, CAUTIOUS

GOOD = SellFacts("AAA", D(10), "planned", True, "ACTIVE", True, D(10), D(0), D(1))
THESIS = Thesis("2025-03-03-1", "why", "why not", "when", 0.7, D(95), D(120), date(2025, 4, 1))

BOUNDARIES = [
    ("SWITCH", {"switch": "RISK_OFF"}, {"switch": "PAUSED"}),
    ("MARKET_HOURS", {}, {"market_open": False}),
    ("QUANTITY", {"qty": D(10)}, {"qty": D(11)}),
    ("QUANTITY", {"qty": D(1)}, {"qty": D(0)}),
    ("QUANTITY", {"qty": D("2.5"), "held": D("2.5")}, {"qty": D("2.5")}),
    ("OWNERS_HOLDING", {"owners_qty": D(5)}, {"owners_qty": D(5), "qty": D(11)}),
    ("REASON", {}, {"reason_holds": False}),
    ("SAME_DAY", {"qty": D(6), "bought_today": D(4)}, {"qty": D(7), "bought_today": D(4)}),
    ("SAME_DAY", {"bought_today": D(10), "reason": "loss_cut"}, {"bought_today": D(10), "reason": "invalidated"}),
    ("SAME_DAY", {"bought_today": D(10), "reason": "containment"}, {"bought_today": D(10), "reason": "take_profit"}),
]


@pytest.mark.parametrize(("code", "allowed", "refused"), BOUNDARIES, ids=[row[0] for row in BOUNDARIES])
def test_a_rule_allows_one_side_of_its_boundary_and_alone_refuses_the_other(code, allowed, refused):
    assert judge_sale(replace(GOOD, **allowed)) == ()
    assert [violation.code for violation in judge_sale(replace(GOOD, **refused))] == [code]


def test_every_rule_has_a_boundary_in_that_table():
    assert {code for code, _, _ in BOUNDARIES} == RULES.keys()


@pytest.mark.parametrize(
    ("limits", "thesis", "kept", "sold", "reason"),
    [
        (CAUTIOUS, None, "93.01", "93", "loss_cut"),
        (AGGRO, None, "88.01", "88", "loss_cut"),
        (CAUTIOUS, THESIS, "95.01", "95", "invalidated"),
        (CAUTIOUS, THESIS, "119.99", "120", "take_profit"),
    ],
)
def test_an_exit_fires_at_its_exact_level(limits, thesis, kept, sold, reason):
    assert price_exit(D(kept), D(100), thesis, limits) is None
    assert price_exit(D(sold), D(100), thesis, limits)[0] == reason
    low, high = exit_range(D(100), thesis, limits)
    assert not low < float(sold) < high
    assert low < D(100) < high


def test_the_loss_cut_comes_before_the_exit_level_since_it_may_sell_on_the_day_of_the_buy():
    assert price_exit(D(90), D(100), THESIS, CAUTIOUS)[0] == "loss_cut"
