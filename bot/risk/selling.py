"""When a holding must be sold, and the few rules for a sale. No buy rule applies to one."""

from decimal import Decimal
from math import inf

from bot.core.events import Thesis
from bot.core.facts import SellFacts, Violation
from bot.core.money import plain
from bot.core.orders import ExitReason
from bot.core.policy import Limits
from bot.core.text import priced
from bot.risk.prices import below, fall_pct, has_fallen

WHILE_PAUSED = Violation("SWITCH", "PAUSED", "ACTIVE or RISK_OFF")
SAME_DAY_REASONS = frozenset({"loss_cut", "containment", "requested"})
RULES = {
    "SWITCH": "control.md does not say PAUSED",
    "MARKET_HOURS": "The market is open",
    "QUANTITY": "No more than is held, in whole shares unless it is all",
    "OWNERS_HOLDING": "None of the shares are the owner's own",
    "REASON": "The reason given is true now",
    "SAME_DAY": "Only the loss cut, containment and the owner's request sell shares on the day they were bought",
}


def price_exit(
    price: Decimal, average_cost: Decimal, thesis: Thesis | None, limits: Limits
) -> tuple[ExitReason, str] | None:
    """Returns the reason to sell at this price, with its explanation, or None."""
    if price < average_cost and has_fallen(average_cost, price, limits.loss_cut_pct):
        fall = fall_pct(average_cost, price)
        return "loss_cut", f"{priced(price)} is {fall:.1f}% below the cost of {priced(average_cost)}"
    if thesis and price <= thesis.exit_level:
        return "invalidated", f"{priced(price)} is at or below the exit level of {priced(thesis.exit_level)}"
    if thesis and price >= thesis.target:
        return "take_profit", f"{priced(price)} is at or above the target of {priced(thesis.target)}"
    return None


def exit_range(average_cost: Decimal, thesis: Thesis | None, limits: Limits) -> tuple[float, float]:
    """Returns a low and a high price, strictly between which `price_exit` never sells."""
    cut = float(below(average_cost, limits.loss_cut_pct)) if limits.loss_cut_pct else 0.0
    return (max(cut, float(thesis.exit_level)), float(thesis.target)) if thesis else (cut, inf)


def judge_sale(facts: SellFacts) -> tuple[Violation, ...]:
    found = []
    if facts.switch == "PAUSED":
        found.append(WHILE_PAUSED)
    if not facts.market_open:
        found.append(Violation("MARKET_HOURS", "closed", "an open market"))
    if facts.owners_qty and not 0 < facts.qty <= facts.held:
        found.append(Violation("OWNERS_HOLDING", f"{plain(facts.owners_qty)} are yours", "a MANAGE line in control.md"))
    elif not 0 < facts.qty <= facts.held or (facts.qty != facts.held and facts.qty % facts.qty_step):
        found.append(Violation("QUANTITY", plain(facts.qty), f"whole shares of the {plain(facts.held)} held"))
    if not facts.reason_holds:
        found.append(Violation("REASON", f"{facts.reason} does not apply", "a reason that is true now"))
    older = max(facts.held - facts.bought_today, Decimal(0))
    if facts.bought_today and facts.qty > older and facts.reason not in SAME_DAY_REASONS:
        found.append(Violation("SAME_DAY", plain(facts.qty), f"at most the {plain(older)} held before today"))
    return tuple(found)
