"""Checks the files that the owner edits, lists the research settings in force, and pins the reference notes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bot.adapters.files.policy import AGENTS, check_desk, profile_names
from bot.adapters.files.series import series_problems
from bot.adapters.files.watchlist import watchlist_problems
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.stores.folder import FolderStore
from bot.analytics.proposals import read_proposals
from bot.app.engines import endpoint_of, settings_in_force
from bot.app.league.files import league_problems
from bot.app.profiles import require_desk
from bot.app.strategies import strategy_problems
from bot.core.control import Switch
from bot.core.errors import BadInput, Problem
from bot.core.policy import Policy, Profile, Universe, dotted
from bot.core.switch import written_control
from bot.core.text import shorten
from bot.research.reference import PINS, note_names, note_text, pin_of, read_notes, read_pins, write_pins
from bot.risk.caps import largest_position


def policy_problems(root: Path) -> tuple[Policy | None, list[Problem]]:
    """The policy, if it can be read, and every mistake in the files under `policy/` and in control.md."""
    policy, problems = check_desk(root)
    problems += strategy_problems(root, policy) + series_problems(root)
    return policy, problems + league_problems(root, policy) + watchlist_problems(root)


def checked_policy(root: Path) -> tuple[Policy, Switch]:
    """Raises BadInput with every mistake in the policy, the strategies, the switch, the notes and the proposals."""
    require_desk(root)
    policy, problems = policy_problems(root)
    problems += read_notes(FolderStore(root, paths=()))[1]
    for name in profile_names(root)[0]:
        problems += read_proposals(FolderStore(root, paths=()), name)[1]
    if problems or policy is None:
        raise BadInput(problems)
    return policy, written_control(FolderStore(root)).switch


def describe_profile(profile: Profile, universe: Universe) -> dict[str, Any]:
    share, cap = largest_position(profile.limits)
    return {
        "market": profile.file.market,
        "enabled": profile.file.enabled,
        "instruments": len(universe.of(profile.market).instruments),
        "mode": profile.file.mode,
        "largest_position_pct": round(float(share), 2),
        "binding_cap": cap if share < 100 else "none",
        "limits": profile.limits,
        "agents": profile.agents,
        "agent_origins": profile.agent_origins,
    }


def research_settings(profile: Profile) -> Iterator[tuple[str, str]]:
    """Yields each research setting's name, value and origin. Raises BadInput if a provider lacks a URL or model."""
    endpoint = _endpoint(profile)
    written = dict(dotted(profile.agents.model_dump()))
    in_force = dict(dotted(settings_in_force(profile, endpoint).model_dump())) if endpoint else written
    if written["provider"] == "auto":
        in_force = in_force | {"provider": f"auto: {endpoint.provider_name if endpoint else 'heuristic'}"}
    for name, value in in_force.items():
        origin = profile.agent_origins.get(name, "default").rpartition("/")[2]
        if endpoint and origin == "default" and value != written[name]:
            origin = "free tier" if name == "rounds" else f"{endpoint.provider_name}'s default"
        is_used = name in ("strategy", "provider") or (name == "holdings") == (written["provider"] == "none")
        if is_used and value not in (None, ""):
            yield name, f"{shorten(_as_typed(value), 44)} ({origin})"


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _endpoint(profile: Profile) -> Endpoint | None:
    try:
        return endpoint_of(profile.agents)
    except BadInput as error:
        origin = profile.agent_origins["provider"]
        raise BadInput(Problem(AGENTS if origin == "default" else origin, 0, str(error))) from None


def pin_notes(root: Path) -> tuple[list[str], list[str]]:
    """Records each reference note's hash. Returns the notes with a new hash, and those that no longer exist."""
    require_desk(root)
    store = FolderStore(root, paths=[PINS])
    before, pins = read_pins(store), {name: pin_of(note_text(store, name)) for name in note_names(store)}
    pinned, dropped = [name for name in pins if pins[name] != before.get(name)], sorted(before.keys() - pins.keys())
    if pinned or dropped:
        write_pins(store, pins)
    return pinned, dropped
