"""`workflow`."""

from pathlib import Path
from typing import get_args

import click
import msgspec

from bot.adapters.actions import add_to_summary, set_output
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Result
from bot.core.events import Routine


@click.group(cls=options.DeskGroup)
def workflow() -> None:
    """Steps of the shipped GitHub workflows."""


@workflow.command()
@click.argument("routine", type=click.Choice(get_args(Routine)), required=False)
@click.option("--profile", metavar="NAME", default="", help="Default: all of them.")
@click.option("--force", type=bool, default=False, help="With true, also the profiles that have nothing due.")
def due(root: Path, routine: Routine | None, profile: str, force: bool) -> Result:
    """List the profiles that have something to do. Needs no key and no network."""
    from bot.app.due import due_profiles

    require_desk(root)
    found = due_profiles(root, routine, profile.strip().lower(), force=force)
    if found.jobs:
        set_output("profiles", msgspec.json.encode(found.jobs).decode())
    if found.league:
        set_output("league", "true")
    if found.site:
        set_output("site", "true")
    waking = [f"Waking {', '.join(job.profile for job in found.jobs)}."] if found.jobs else []
    resting = [f"{name} keeps failing and is not tried now: see its issue, or use force." for name in found.resting]
    line = " ".join([*waking, *["The league has work."] * found.league, *resting]) or "Nothing is due."
    add_to_summary(line)
    data = {"profiles": found.jobs, "league": found.league, "resting": found.resting, "failures": found.failures}
    return Result(data, [line], "failed" if found.failures else "ok", found.failures)


@workflow.command()
def pull(root: Path) -> Result:
    """Check the event's pull request, and keep one comment on it up to date."""
    from bot.app.comments import require_github
    from bot.app.pulls import check_event_pull

    checked = check_event_pull(root, require_github())
    data = {"commit": checked.commit, "problems": checked.problems}
    status, errors = "bad_input" if checked.problems else "ok", list(map(str, checked.problems))
    return Result(data, [] if errors else [f"No mistakes in {checked.commit[:12]}."], status, errors)


@workflow.command()
def gate(root: Path) -> Result:
    """Say whether the event's comment is a command from someone with write permission. Changes nothing."""
    from bot.app.comments import event_comment, require_github
    from bot.publish.commands import command_of

    if command := command_of(require_github(), event_comment()):
        set_output("command", command)
    return Result({"command": command}, [f"/{command} is allowed." if command else "This is no command to act on."])


@workflow.command()
def obey(root: Path) -> Result:
    """Carry out the event's command, once, and reply."""
    from bot.app.comments import carry_out, event_comment, require_github
    from bot.cli.commands.status import desk_status
    from bot.cli.screens import as_markdown

    def status() -> str:
        return as_markdown((found := desk_status(root, None)).blocks) + "\n\n" + as_markdown(found.errors)

    reply = carry_out(root, require_github(), event_comment(), status)
    return Result({"reply": reply}, [reply or "There is nothing to do."])
