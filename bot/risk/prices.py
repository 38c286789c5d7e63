"""The price tests that rules, exits and breakers share."""

from decimal import Decimal

from bot.core.money import HUNDRED, round_down

ENTRY_ALLOWANCE = Decimal("1.003")


def has_fallen(start: Decimal, now: Decimal, limit_pct: Decimal | None) -> bool:
    """Whether the fall from `start` to `now` is `limit_pct` or more. Always False for a limit that is off (None)."""
    return limit_pct is not None and (start - now) * HUNDRED >= limit_pct * start


def fall_pct(start: Decimal, now: Decimal) -> Decimal:
    return (start - now) * HUNDRED / start


def below(price: Decimal, pct: Decimal) -> Decimal:
    return price - price * pct / HUNDRED


def entry_limit(ask: Decimal, max_price: Decimal, tick: Decimal) -> Decimal:
    return round_down(min(ask * ENTRY_ALLOWANCE, max_price), tick)
