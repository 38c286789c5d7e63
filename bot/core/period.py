"""The figures of a reviewed week or month. They are stored in the ledger; None means there was nothing to measure."""

from datetime import date
from decimal import Decimal

from msgspec import Struct


class Period(Struct, frozen=True):
    first: date
    last: date
    # Process.
    days: int
    routines_missed: int
    alerts: int
    research_failures: int
    ideas: int
    planned: int
    filled: int
    refusals: dict[str, int]  # Planned buys that did not fill, by what stopped them, commonest first.
    model_dollars: Decimal
    # Performance.
    return_pct: float
    max_drawdown_pct: float
    benchmark: str  # Its symbol and basis, in words.
    benchmark_return_pct: float | None
    trades: int  # Closed positions.
    wins: int
    forced_exits: int  # By a stop, the loss cut or the exit level.
    profit: Decimal  # Of the closed positions.
    # Drift.
    exposure_pct: float
    candidate_pct: float | None  # Of the ideas.
    confidence: float | None  # The mean, of the candidates.
    holding_days: float | None
    setup_changes: tuple[str, ...]  # The parts that changed.
    # Sizing.
    mean_buy_pct: float | None  # Of equity, as is the next.
    largest_buy_pct: float | None
    winner_size: Decimal | None  # The mean put into a position that closed with a profit.
    loser_size: Decimal | None
