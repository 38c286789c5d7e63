"""What a run and a worker say to each other, as JSON."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from bot.core.briefing import Dossier
from bot.core.evidence import PaperId, Study, Symbol
from bot.core.policy import AgentSettings, Contract

BEAT_S = 1.0
# A worker or task with no heartbeat for this long is taken to be dead.
SILENCE_S = 5.0
# A study ends itself at its time limit. Celery kills the process of one that is still going this much later.
KILL_AFTER_S = 5.0

# `late` is past the time limit. `refused` and `crashed` are faults of the worker, and not of the symbol.
State = Literal["working", "done", "late", "refused", "crashed"]


class Header(Contract):
    """The part of a task that a worker needs to report back, even if the rest is from another release."""

    model_config = Contract.model_config | {"extra": "ignore"}

    sweep: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$", description="The id of one run's batch of tasks")]
    symbol: Symbol
    attempt: int


class Task(Header):
    model_config = Contract.model_config

    version: Literal[1]
    profile: str
    packet_id: PaperId
    market: Literal["stocks", "crypto"]
    day: date
    budget_day: date
    settings: AgentSettings = Field(description="As in force, but with no headers: a worker uses its own")
    dossier: Dossier


class Report(Contract):
    version: Literal[1]
    symbol: Symbol
    attempt: int
    state: State
    study: Study | None = None
    warning: Annotated[str, Field(max_length=500)] = ""
