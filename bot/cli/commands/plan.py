from pathlib import Path

import click

from bot.app.desks import open_desk
from bot.cli import options
from bot.cli.output import Result
from bot.cli.screens import plan_blocks
from bot.core.documents import MAX_BYTES, read_document
from bot.core.errors import BadInput, Problem
from bot.core.submission import Submission
from bot.routines.outside import answer


@click.group()
def plan() -> None:
    """Hand in a plan that was made outside the desk."""


@plan.command()
@click.argument("file", type=options.FILE)
@options.profile
@options.recorded_prices
@options.dry_run
@options.desk_command
def submit(root: Path, file: Path, profile: str, data: Path | None, now: str | None, dry_run: bool) -> Result:
    """Answer today's briefing with FILE, shaped as AGENTS.md shows. It needs no key.

    It writes the profile's packet and plan, for you to commit and open as a pull request. When the gateway would be
    sure to refuse any of it, it says why and writes nothing.
    """
    desk = open_desk(root, profile, data, now, read_only=dry_run, fetch=False)
    if desk.problems:
        raise BadInput(desk.problems)
    with file.open("rb") as stream:
        submission = read_document(Submission, stream.read(MAX_BYTES + 1), str(file))
    briefing = desk.plan_store.briefing()
    if not briefing or briefing.day < desk.today():
        raise BadInput("There is no briefing for today to answer. Pull, and run `bullpen briefing`.")
    if submission.briefing != briefing.packet_id:
        cause = f"it answers briefing {submission.briefing}, but the latest is {briefing.packet_id}"
        raise BadInput(Problem(str(file), 0, cause, "Run `bullpen briefing`, and answer that one."))
    made = answer(desk, briefing, submission)
    if made.violations:
        lines = ["Refused, and nothing was written:", *map(str, made.violations)]
        return Result({"violations": made.violations}, lines, "blocked")
    desk.plan_store.save(made.packet, made.plan)
    files = [desk.plan_store.path("packets", made.packet.id)]
    files += [desk.plan_store.path("plans", made.plan.id)] if made.plan else []
    last = "A dry run: nothing was written." if dry_run else f"Open a pull request with only {' and '.join(files)}."
    document = {"files": [] if dry_run else files, "packet": made.packet, "plan": made.plan, "dry_run": dry_run}
    return Result(document, [*plan_blocks(made.packet, made.plan), "", last])
