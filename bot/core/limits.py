"""A profile's hard limits, as the rules read them."""

from decimal import Decimal

from msgspec import Struct


class Limits(Struct, frozen=True):
    """Percentages are of current equity, except the stop and the loss cut, which are of price and cost."""

    position_pct: Decimal
    order_pct: Decimal
    risk_at_stop_pct: Decimal
    cash_floor_pct: Decimal
    daily_deployment_pct: Decimal
    new_positions_a_week: int
    sector_pct: Decimal
    spread_bps: Decimal
    shock_breaker_pct: Decimal
    drawdown_breaker_pct: Decimal
    packet_age_min: int
    market_source_age_min: int
    trailing_stop_pct: Decimal
    loss_cut_pct: Decimal  # The size of the loss: 7 sells at −7%.
    earnings_trust_days: int
