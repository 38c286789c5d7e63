"""`init`, `check`, `preview`, `pin` and `halt`: the commands for the files that the owner edits."""

from pathlib import Path

import click

from bot.adapters.extras import missing_extras
from bot.adapters.packages import missing_packages
from bot.app import deployment
from bot.app.policy import checked_policy, describe_profile, pin_notes, research_settings
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, command_line
from bot.core.money import plain
from bot.core.policy import YAHOO, Profile
from bot.core.text import counted
from bot.reports.preview import LOOK_BACK_DAYS
from bot.research.reference import PINS

_STYLES = {"loosens": "red", "tightens": "green", "other": ""}


@options.command
@click.argument("folder", metavar="DIR", type=options.NEW_FOLDER, required=False)
@click.option("--no-workflows", is_flag=True, help="Leave out .github/, for a desk that does not run on GitHub.")
@click.option("--upgrade", is_flag=True, help="Give a desk this Bullpen and its workflows. Changes only .github/.")
@click.option("--prices", type=click.Choice(["alpaca", "yahoo"]), help="yahoo makes a desk that needs no key.")
def init(root: Path, folder: Path | None, no_workflows: bool, upgrade: bool, prices: str | None) -> Result:
    """Make a new desk in DIR, PAUSED and with the shipped policy. No file is ever overwritten."""
    root = folder or root
    if upgrade and prices:
        raise click.UsageError("--prices is for a new desk. In this one, edit `prices` under policy/.")
    if upgrade:
        written = [file.as_posix() for file in deployment.upgrade(root)]
        return Result({"desk": str(root), "written": written}, ["Upgraded .github/. Commit and push it."])
    created = deployment.make_desk(root, workflows=not no_workflows, keyless=prices == YAHOO)
    where = () if root.resolve() == Path.cwd() else ("--desk", root)
    lines = [
        f"Made a desk in {root.resolve()}",
        "It is PAUSED, so nothing trades until you edit memory/control.md.",
        f"Next: read policy/, then run `{command_line('check', *where)}`.",
    ]
    return Result({"desk": str(root), "created": [file.as_posix() for file in created]}, lines)


@options.command
@click.option("--run", is_flag=True, help="Also ask each strategy for today's decision, as the schedule would.")
@click.option("--profile", "only", metavar="NAME", help="With --run: this profile alone, even if it is switched off.")
def check(root: Path, run: bool, only: str | None) -> Result:
    """List every mistake in the policy, switch, notes and proposals, each with its file, line and remedy."""
    if only and not run:
        raise click.UsageError("--profile goes with --run.")
    policy, switch = checked_policy(root)
    universe = policy.universe
    profiles = {name: describe_profile(profile, universe) for name, profile in policy.profiles.items()}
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
    to_install = missing_extras([profile.agents for profile in policy.profiles.values()]) + missing_packages(root)
    running = [profile for profile in policy.profiles.values() if profile.file.enabled] or [*policy.profiles.values()]
    undated = [] if dated else [profile.name for profile in running if profile.needs_earnings_dates]
    who = "" if len(undated) == len(running) else f" by {' or '.join(undated)}"
    blocks: list[Block] = [
        f"No mistakes. The switch is {switch}. {listed}, {dated} with an earnings date.",
        *([f"No stock can be bought{who} until policy/earnings.csv has its next earnings date."] if undated else []),
        *to_install,
        *(
            f"{name} can buy nothing: policy/instruments.csv has no {each['market']}."
            for name, each in profiles.items()
            if each["enabled"] and not each["instruments"]
        ),
        "",
        Table(("Profile", "Market", ">Instruments", "Mode", ">Largest position", "Cap that binds"), rows),
        "",
        _agent_table(running),
    ]
    data = {"switch": switch, "profiles": profiles, "instruments": list(universe.instruments.values())}
    checked = Result({"problems": [], "to_install": to_install, **data, "earnings": universe.earnings}, blocks)
    if not run:
        return checked
    from bot.cli.rehearsal import with_decisions

    return with_decisions(checked, root, [only.lower()] if only else [profile.name for profile in running])


def _agent_table(profiles: list[Profile]) -> Table:
    columns = [dict(research_settings(profile)) for profile in profiles]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [(name, *(column.get(name, "") for column in columns)) for name in names]
    return Table(("Research setting", *(profile.name for profile in profiles)), rows)


@options.command
@click.option("--against", metavar="COMMIT", default="HEAD", show_default=True, help="The policy to compare with.")
def preview(root: Path, against: str) -> Result:
    """Show what your edits of policy/ and control.md loosen and tighten, and which past verdicts they would turn."""
    from bot.app.pulls import preview_edits

    found = preview_edits(root, against)
    data = {"changes": found.changes, "verdicts": found.verdicts, "flips": found.flips}
    if not found.changes:
        return Result(data, ["No limit, setting or control line changes."])
    changes = sorted(found.changes, key=lambda change: list(_STYLES).index(change.direction))
    blocks: list[Block] = [Line(each.text, _STYLES[each.direction], label=f"{each.direction}:") for each in changes]
    blocks.append(
        Heading(f"Verdicts of the last {LOOK_BACK_DAYS} days that turn: {len(found.flips)} of {found.verdicts}")
    )
    words = {True: "approved", False: "refused"}
    rows = [
        (f.day, f.profile, f"{plain(f.qty)} {f.symbol}", words[f.now_approved], "; ".join(f.rules)) for f in found.flips
    ]
    return Result(data, [*blocks, *([Table(("Day", "Profile", "Buy", "Would be", "Rule"), rows)] if rows else [])])


@options.command
def pin(root: Path) -> Result:
    """Pin each note in memory/reference/ as it is now, so that the agents may read it. Nothing is committed."""
    pinned, dropped = pin_notes(root)
    lines = [*(f"Pinned {name}." for name in pinned), *(f"Dropped the pin of {name}." for name in dropped)]
    last = f"Commit {PINS} with the notes." if lines else "Every note matches its pin."
    return Result({"pinned": pinned, "dropped": dropped}, [*lines, last])


@options.command
@click.option("--pause", is_flag=True, help="Set PAUSED, which also stops exits and stop repairs.")
def halt(root: Path, pause: bool) -> Result:
    """Set the switch to RISK_OFF and push it. To resume, edit memory/control.md."""
    from bot.app.commands.switch import MEANINGS, halt_desk

    require_desk(root)
    switch = halt_desk(root, pause=pause)
    return Result({"switch": switch}, [f"The switch is {switch}. {MEANINGS[switch]}"])
