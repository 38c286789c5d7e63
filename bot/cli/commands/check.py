from pathlib import Path
from typing import Any

import click

from bot.adapters.extras import missing_extras
from bot.adapters.files.policy import check_desk, profile_names
from bot.adapters.stores.folder import FolderStore
from bot.analytics.proposals import read_proposals
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.agent_table import agent_table
from bot.cli.output import Block, Result, Table
from bot.core.control import parse_control
from bot.core.errors import BadInput
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile, Universe
from bot.core.text import counted
from bot.research.reference import read_notes
from bot.risk.caps import largest_position


@click.command()
@options.desk_command
def check(root: Path) -> Result:
    """List every mistake in the policy, switch, notes and proposals, each with its file, line and remedy."""
    require_desk(root)
    policy, problems = check_desk(root)
    problems += read_notes(FolderStore(root, paths=()))[1]
    for name in profile_names(root)[0]:
        problems += read_proposals(FolderStore(root, paths=()), name)[1]
    if problems or policy is None:
        raise BadInput(problems)
    switch, universe = parse_control((root / CONTROL_PATH).read_bytes()).switch, policy.universe
    profiles = {name: _describe(profile, universe) for name, profile in policy.profiles.items()}
    listed, dated = counted(len(universe.instruments), "instrument"), len(universe.earnings or {})
    rows = [
        (
            name,
            each["market"],
            each["instruments"],
            each["mode"] if each["enabled"] else "off",
            f"{each['largest_position_pct']:g}%",
            each["binding_cap"],
        )
        for name, each in profiles.items()
    ]
    to_install = missing_extras([profile.agents for profile in policy.profiles.values()])
    blocks: list[Block] = [
        f"No mistakes. The switch is {switch}. {listed}, {dated} with an earnings date.",
        *([] if dated else ["No stock can be bought until policy/earnings.csv has its next earnings date."]),
        *to_install,
        *(
            f"{name} can buy nothing: policy/instruments.csv has no {each['market']}."
            for name, each in profiles.items()
            if each["enabled"] and not each["instruments"]
        ),
        "",
        Table(("Profile", "Market", ">Instruments", "Mode", ">Largest position", "Cap that binds"), rows),
        "",
        agent_table(
            [profile for profile in policy.profiles.values() if profile.file.enabled] or [*policy.profiles.values()]
        ),
    ]
    data = {"switch": switch, "profiles": profiles, "instruments": list(universe.instruments.values())}
    return Result({"problems": [], "to_install": to_install, **data, "earnings": universe.earnings}, blocks)


def _describe(profile: Profile, universe: Universe) -> dict[str, Any]:
    share, cap = largest_position(profile.limits)
    return {
        "market": profile.file.market,
        "enabled": profile.file.enabled,
        "instruments": len(universe.of(profile.market).instruments),
        "mode": profile.file.mode,
        "largest_position_pct": round(float(share), 2),
        "binding_cap": cap,
        "limits": profile.limits,
        "agents": profile.agents,
        "agent_origins": profile.agent_origins,
    }
