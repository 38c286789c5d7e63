"""What reviews store: a period's figures, and proposals. No code acts on a proposal; only a person does."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Struct
from pydantic import Field

from bot.core.policy import Contract

Text = Annotated[str, Field(pattern=r"\S", max_length=1200)]
Title = Annotated[str, Field(pattern=r"\S", max_length=200)]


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


class Proposal(Contract):
    """One file, `memory/PROFILE/proposals/NAME.json`."""

    version: Literal[1]
    status: Literal["DRAFT", "REJECTED"] = Field(description="To accept one, edit the policy and delete the file")
    day: date
    author: Title
    title: Title
    change: Text = Field(description="What a person would edit")
    evidence: Text = Field(description="The figures that call for it")
    test: Text = Field(description="How to tell whether it helps")
    rollback: Text = Field(description="When and how to undo it")
