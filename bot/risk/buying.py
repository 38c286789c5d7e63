"""The rules for a buy. Each is a pure function that returns what it observed and what it needed, or None to pass."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from bot.core.facts import BuyFacts, Violation
from bot.core.money import HUNDRED, plain
from bot.core.policy import OFF, Limits
from bot.core.text import apart_from, currency_sign
from bot.risk.caps import CAPS, CASH_FLOOR, Cap, opens_too_many
from bot.risk.earnings import near_breach, unknown_breach
from bot.risk.prices import fall_pct, has_fallen

Breach = tuple[str, str] | None
Rule = Callable[[BuyFacts, Limits], Breach]

CLOSING_BUFFER_S = 30 * 60
MAX_QUOTE_AGE_S = 120
# A plan's prices come from the real market, so a buy is refused on a test venue that differs from it by more.
MAX_DRIFT_PCT = 2
UNKNOWN = "unknown"

# Refusals that may be gone by the next wake-up, so the entry is tried again that day.
PASSING = frozenset({"SPREAD", "QUOTE_AGE", "VENUE_DRIFT", "SWITCH", "MARKET_HOURS", "RECONCILIATION", "SPLIT_PENDING"})

RULES: dict[str, tuple[str, Rule]] = {}


def rule(code: str, meaning: str) -> Callable[[Rule], Rule]:
    def register(check: Rule) -> Rule:
        RULES[code] = (meaning, check)
        return check

    return register


def judge_buy(facts: BuyFacts, limits: Limits) -> tuple[Violation, ...]:
    """Returns every rule that the buy breaks. An empty result approves it."""
    return tuple([Violation(code, *breach) for code, (_, check) in RULES.items() if (breach := check(facts, limits))])


@rule("SWITCH", "control.md says ACTIVE")
def _switch(facts: BuyFacts, _: Limits) -> Breach:
    return None if facts.switch == "ACTIVE" else (facts.switch, "ACTIVE")


@rule("ACCOUNT", "The paper host and the expected account, unblocked and with equity")
def _account(facts: BuyFacts, _: Limits) -> Breach:
    if not facts.account_verified:
        return "another account", "the expected paper account"
    if facts.account_blocked:
        return "blocked", "an unblocked account"
    return None if facts.exposure.equity > 0 else (f"equity of {facts.exposure.equity}", "equity above 0")


@rule("MARKET_HOURS", "The market is open, with at least 30 minutes to the close")
def _market_hours(facts: BuyFacts, _: Limits) -> Breach:
    left = facts.seconds_to_close
    if left is not None and left >= CLOSING_BUFFER_S:
        return None
    return "closed" if left is None else f"{left // 60:.0f} min to the close", "at least 30 min to the close"


@rule("INSTRUMENT", "The symbol is approved, and the broker lists it as active and tradable")
def _instrument(facts: BuyFacts, _: Limits) -> Breach:
    if not facts.approved:
        return "not approved", "a row in instruments.csv"
    return None if facts.asset and facts.asset.tradable else ("not tradable", "an active, tradable asset")


@rule("MIN_PRICE", "A stock costs $5 or more, and a coin 5 cents")
def _min_price(facts: BuyFacts, limits: Limits) -> Breach:
    if facts.ask and facts.ask < facts.min_price and limits.price_floor != OFF:
        return f"${facts.ask}", f"at least ${facts.min_price}"
    return None


@rule("QUANTITY", "Whole shares, or whole steps of a coin above the venue's minimum, and no more than was planned")
def _quantity(facts: BuyFacts, _: Limits) -> Breach:
    step = facts.asset.qty_step if facts.asset else 1
    if facts.qty <= 0 or facts.qty % step:
        return plain(facts.qty), f"a positive multiple of {step}"
    if facts.plan and facts.qty > facts.plan.qty:
        return plain(facts.qty), f"at most the {plain(facts.plan.qty)} still planned"
    if facts.asset and facts.limit_price and facts.qty * facts.limit_price < facts.asset.min_value:
        return f"${facts.qty * facts.limit_price:.2f}", f"at least ${facts.asset.min_value}"
    return None


@rule("QUOTE_AGE", "The quote is at most 120 seconds old")
def _quote_age(facts: BuyFacts, _: Limits) -> Breach:
    age = facts.quote_age_s
    if age is not None and abs(age) <= MAX_QUOTE_AGE_S:
        return None
    return "no quote" if age is None else f"{apart_from(MAX_QUOTE_AGE_S, age, 0)} s", f"at most {MAX_QUOTE_AGE_S} s"


@rule("VENUE_DRIFT", "A test venue's ask is within 2% of the real market's price")
def _venue_drift(facts: BuyFacts, _: Limits) -> Breach:
    real = facts.real_price
    if real and facts.ask and abs(facts.ask - real) * HUNDRED > MAX_DRIFT_PCT * real:
        return f"the venue asks ${plain(facts.ask)}", f"within {MAX_DRIFT_PCT}% of the real ${plain(real)}"
    return None


@rule("SPREAD", "Ask less bid, over the mid price; a zero or crossed quote refuses")
def _spread(facts: BuyFacts, limits: Limits) -> Breach:
    return spread_breach(facts.bid, facts.ask, limits, priced=bool(facts.limit_price))


def spread_breach(bid: Decimal | None, ask: Decimal | None, limits: Limits, *, priced: bool = True) -> Breach:
    if bid is None or ask is None or not 0 < bid <= ask or not priced:
        observed = "no quote" if bid is None else f"bid {bid}, ask {ask}"
    elif (ask - bid) * 20_000 > limits.spread_bps * (ask + bid):
        observed = f"{apart_from(limits.spread_bps, (ask - bid) * 20_000 / (ask + bid), 1)} bps"
    else:
        return None
    return observed, f"at most {limits.spread_bps} bps"


@rule("MAX_PRICE", "The ask is at or below the plan's maximum price")
def _max_price(facts: BuyFacts, _: Limits) -> Breach:
    if facts.plan and facts.ask and facts.ask > facts.plan.max_price:
        return f"ask {currency_sign()}{facts.ask}", f"at most {currency_sign()}{facts.plan.max_price}"
    return None


@rule("PLAN", "The strategy has a committed weight for it, or today's plan has it and matches the latest packet")
def _plan(facts: BuyFacts, _: Limits) -> Breach:
    if not facts.plan:
        return None if facts.weight else ("no such buy", "a buy in today's plan")
    mismatches = facts.plan.mismatches
    return (f"differs in {', '.join(mismatches)}", "a match with the latest packet") if mismatches else None


@rule("PACKET_AGE", "The packet is from today, and fresh at order time")
def _packet_age(facts: BuyFacts, limits: Limits) -> Breach:
    if not facts.plan:
        return None
    if not facts.plan.packet_is_todays:
        return "not from today", "today's packet"
    return _too_old(facts.plan.packet_age_s, limits.packet_age_min)


@rule("SOURCE_AGE", "The market source was fresh when the packet was decided")
def _source_age(facts: BuyFacts, limits: Limits) -> Breach:
    return _too_old(facts.plan.market_source_age_s, limits.market_source_age_min) if facts.plan else None


def _too_old(age_s: float | None, limit_min: int) -> Breach:
    # A minute of clock skew is allowed. A time further in the future is refused, since it would never expire.
    if age_s is not None and -60 <= age_s <= limit_min * 60:
        return None
    return UNKNOWN if age_s is None else f"{apart_from(limit_min, age_s / 60, 1)} min", f"0 to {limit_min} min"


@rule("UNKNOWN_SOURCE", "The research cites only sources that code fetched")
def _unknown_source(facts: BuyFacts, _: Limits) -> Breach:
    if facts.plan and facts.plan.unknown_sources:
        return ", ".join(facts.plan.unknown_sources), "sources that code fetched"
    return None


@rule("WRONG_FIGURE", "Each cited figure agrees with its source")
def _wrong_figure(facts: BuyFacts, _: Limits) -> Breach:
    if facts.plan and facts.plan.wrong_figures:
        return "; ".join(facts.plan.wrong_figures), "the source's own figures"
    return None


@rule("UNGROUNDED", "A claim cites a source, and the sources bear out each number in the prose")
def _ungrounded(facts: BuyFacts, _: Limits) -> Breach:
    if facts.plan and facts.plan.ungrounded:
        return "; ".join(facts.plan.ungrounded), "what the sources say"
    return None


@rule("SOLD_TODAY", "The symbol was not sold today, and no exit from it is under way")
def _sold_today(facts: BuyFacts, _: Limits) -> Breach:
    return ("sold today", "no sale today") if facts.sold_today else None


@rule("ENTRY_FINISHED", "A filled entry, or two attempts, closes the symbol to buys for the day")
def _entry_finished(facts: BuyFacts, _: Limits) -> Breach:
    return ("today's entry is finished", "one entry a day") if facts.entry_finished else None


@rule("OWNERS_HOLDING", "The owner holds none of the symbol, or has handed it over")
def _owners_holding(facts: BuyFacts, _: Limits) -> Breach:
    return (f"{plain(facts.owners_qty)} are yours", "a MANAGE line in control.md") if facts.owners_qty else None


@rule("RECONCILIATION", "No unresolved issue in this symbol or in cash")
def _reconciliation(facts: BuyFacts, _: Limits) -> Breach:
    return (", ".join(facts.issues), "no open issue") if facts.issues else None


@rule("EARNINGS_UNKNOWN", "A stock has a coming earnings date that was verified recently enough")
def _earnings_unknown(facts: BuyFacts, limits: Limits) -> Breach:
    return unknown_breach(facts.earnings, limits) if facts.needs_earnings else None


@rule("EARNINGS_NEAR", "Earnings are three or more trading days away")
def _earnings_near(facts: BuyFacts, limits: Limits) -> Breach:
    return near_breach(facts.earnings) if facts.needs_earnings and limits.earnings_trust_days else None


@rule("SPLIT_PENDING", "No split is coming that the broker would fail to apply")
def _split_pending(facts: BuyFacts, _: Limits) -> Breach:
    if facts.split_pending is False:
        return None
    return "a split is due" if facts.split_pending else UNKNOWN, "no coming split"


@rule("NEW_POSITIONS", "Symbols opened since Monday; adding to a holding is not one")
def _new_positions(facts: BuyFacts, limits: Limits) -> Breach:
    if opens_too_many(facts.exposure, limits):
        return f"{facts.exposure.opened_this_week + 1} this week", f"at most {limits.new_positions_a_week}"
    return None


@rule("SHOCK_BREAKER", "The fall from the previous close's equity; once tripped it holds for the day")
def _shock_breaker(facts: BuyFacts, limits: Limits) -> Breach:
    breach = _fall(facts.last_equity, facts.exposure.equity, limits.shock_breaker_pct)
    if not breach and facts.shock_tripped and limits.shock_breaker_pct:
        return "tripped earlier today", f"a fall under {limits.shock_breaker_pct}% all day"
    return breach


@rule("DRAWDOWN_BREAKER", "The drawdown from the highest daily equity of the last year")
def _drawdown_breaker(facts: BuyFacts, limits: Limits) -> Breach:
    return _fall(facts.high_water, facts.exposure.equity, limits.drawdown_breaker_pct)


def _fall(start: Decimal | None, now: Decimal, limit_pct: Decimal | None) -> Breach:
    if limit_pct is None or (start and not has_fallen(start, now, limit_pct)):
        return None
    return f"down {fall_pct(start, now):.2f}%" if start else UNKNOWN, f"a fall under {limit_pct}%"


def _within_cap(cap: Cap, facts: BuyFacts, limits: Limits) -> Breach:
    if (limit := cap.limit_for(limits, facts.exposure.has_sector)) is None:
        return None
    equity, used = facts.exposure.equity, cap.used(facts.exposure)
    if not facts.limit_price or equity <= 0:
        return None  # SPREAD or ACCOUNT refuses, and names the real cause.
    if used is None:
        return UNKNOWN, "a price for each holding"
    load = (used + facts.qty * facts.limit_price) * cap.weight_pct(limits)
    if load <= limit * equity:
        return None
    if cap is CASH_FLOOR:
        floor = HUNDRED - limit
        return f"{apart_from(floor, HUNDRED - load / equity, 2)}% left", f"at least {floor}%"
    return f"{apart_from(limit, load / equity, 2)}%", f"at most {limit}%"


RULES.update({cap.code: (cap.meaning, partial(_within_cap, cap)) for cap in CAPS})
