"""Chooses the research engine."""

from pathlib import Path

from bot.core.errors import BadInput
from bot.research.engine import Engine
from bot.research.heuristic import Heuristic
from bot.routines.desk import Desk


def make_engine(root: Path, desk: Desk) -> Engine:
    settings = desk.profile.agents
    if settings.provider not in ("auto", "heuristic"):
        raise BadInput(f"policy/agents.toml: there is no provider {settings.provider!r}.")
    return Heuristic(settings.position_pct)
