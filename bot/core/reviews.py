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
    days: int
    routines_missed: int
    alerts: int
    research_failures: int
    ideas: int
    planned: int
    filled: int
    refusals: dict[str, int]  # Planned buys that did not fill, by what stopped them, commonest first.
    model_dollars: Decimal
    return_pct: float
    max_drawdown_pct: float
    benchmark: str  # The benchmark's symbol, and whether it includes dividends.
    benchmark_return_pct: float | None
    trades: int  # The number of positions closed.
    wins: int
    forced_exits: int  # The positions closed by a stop, the loss cut or the exit level.
    profit: Decimal  # The profit of the closed positions.
    exposure_pct: float
    candidate_pct: float | None  # The share of researched ideas that were rated `candidate`.
    confidence: float | None  # The mean confidence of the candidates.
    holding_days: float | None
    setup_changes: tuple[str, ...]  # Which of the policy, strategy, model and prompts changed.
    mean_buy_pct: float | None  # The mean buy, in percent of equity, as is the next.
    largest_buy_pct: float | None
    winner_size: Decimal | None  # The mean amount invested in a position that closed with a profit.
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
