"""A role is a row here and a file in `prompts/`. The two tiers are about equally loaded, as each has its own quota."""

from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from bot.core.evidence import Role, SourceKind
from bot.core.models import Tier
from bot.core.policy import AgentSettings
from bot.research.engine import ANALYSTS, RESEARCHERS, RISK_VOICES

Task = Role | Literal["answer", "lesson"]


class Row(Struct, frozen=True):
    tier: Tier
    answer_tokens: int
    is_analysis: bool = False  # Which of the two phase deadlines it has.
    opens_on: tuple[SourceKind, ...] = ()  # A researcher's evidence in the first round.


_ANALYST = Row("quick", 500, is_analysis=True)
ROWS: dict[Task, Row] = {
    "market_analyst": _ANALYST,
    "fundamentals_analyst": _ANALYST,
    "news_analyst": _ANALYST,
    "social_analyst": _ANALYST,
    "bull": Row("deep", 500, opens_on=("market", "news", "social")),
    "bear": Row("deep", 500, opens_on=("market", "fundamentals")),
    "research_manager": Row("deep", 700),
    "trader": Row("deep", 1000),
    "aggressive": Row("quick", 300),
    "conservative": Row("quick", 300),
    "neutral": Row("quick", 300),
    "risk_manager": Row("deep", 700),
    "answer": Row("quick", 300),
    "lesson": Row("quick", 100),
}


def calls_a_run(settings: AgentSettings, symbols: int) -> dict[Role, int]:
    """When every debate goes its full length."""
    calls = {ANALYSTS[kind]: symbols for kind in settings.analysts}
    calls |= dict.fromkeys(RESEARCHERS, symbols * settings.rounds) | dict.fromkeys(RISK_VOICES, settings.rounds)
    return calls | {"research_manager": symbols, "trader": 1, "risk_manager": 1}


@cache
def shipped(name: str) -> str:
    return (files("bot.research") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


class Instructions:
    """The owner's text replaces a role's file. The desk's rules, and the schema, stay."""

    def __init__(self, overrides: dict[Role, str]) -> None:
        self.system = shipped("desk")
        self._texts: dict[str, str] = {task: shipped(task) for task in ROWS}
        self._texts.update(overrides.items())
        self.sha256 = sha256(repr((self.system, self._texts)).encode()).hexdigest()[:16]

    def __getitem__(self, task: Task) -> str:
        return self._texts[task]
