"""The shipped limits, and a buy that every rule approves."""

from datetime import date
from decimal import Decimal as D

from msgspec.structs import replace

from bot.core.facts import BuyFacts, EarningsFacts, Exposure, PlanFacts
from bot.core.orders import Asset
from bot.core.policy import Limits
from bot.risk.buying import judge_buy


def limits_of(*values):
    return Limits(**dict(zip(list(Limits.model_fields)[:15], values, strict=True)))


def changed(limits, **changes):
    return limits.model_copy(update=changes)


CAUTIOUS = limits_of(D(20), D(15), D("1.5"), D(5), D(25), 3, D(60), D(35), D(4), D(10), 240, 120, D(10), D(7), 45)
AGGRO = limits_of(D(35), D(20), D("3.6"), D(2), D(60), 8, D(50), D(60), D(6), D(20), 240, 120, D(18), D(12), 45)

GOOD = BuyFacts(
    symbol="AAA",
    qty=D(10),
    limit_price=D(100),
    switch="ACTIVE",
    account_verified=True,
    account_blocked=False,
    seconds_to_close=20_000,
    approved=True,
    asset=Asset("stocks", True),
    min_price=D(5),
    bid=D(100),
    ask=D(100),
    quote_age_s=1,
    exposure=Exposure(D(100_000), D(100_000), D(0), D(0), D(0), D(0), 0, True),
    last_equity=D(100_000),
    shock_tripped=False,
    high_water=D(100_000),
    plan=PlanFacts("2025-03-03-1", D(10**6), D(1000), (), True, 60, 60, (), ()),
    sold_today=False,
    entry_finished=False,
    issues=(),
    needs_earnings=True,
    earnings=EarningsFacts(date(2025, 4, 1), 10, 1),
    split_pending=False,
)


def broken_rules(limits=CAUTIOUS, **changes):
    """A dict changes some fields of a part, and anything else replaces the fact."""
    changes = {
        name: replace(getattr(GOOD, name), **value) if isinstance(value, dict) else value
        for name, value in changes.items()
    }
    return [violation.code for violation in judge_buy(replace(GOOD, **changes), limits)]
