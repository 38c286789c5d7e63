"""Money and quantities are Decimal everywhere; these are the only roundings."""

from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal

import msgspec

ZERO = Decimal(0)
ONE = Decimal(1)
HUNDRED = Decimal(100)
CENT = Decimal("0.01")

_read_decimals = msgspec.json.Decoder(list[Decimal | None]).decode


def cents(amount: Decimal) -> Decimal:
    return amount.quantize(CENT, ROUND_HALF_UP)


def round_down(value: Decimal, step: Decimal) -> Decimal:
    return (value / step).quantize(ONE, ROUND_FLOOR) * step


def round_up(value: Decimal, step: Decimal) -> Decimal:
    return (value / step).quantize(ONE, ROUND_CEILING) * step


def exact(value: float) -> Decimal:
    """The decimal that a float was read from: 0.1, not 0.1000000000000000055."""
    return Decimal(repr(value))


def exact_all(values: list[float]) -> list[Decimal | None]:
    """Converts many floats as `exact` does, and NaN to None. msgspec is used as it is faster than `repr`."""
    return _read_decimals(msgspec.json.encode(values))


def plain(value: Decimal) -> str:
    """Digits with no exponent and no trailing zeros."""
    return f"{value.normalize():f}"
