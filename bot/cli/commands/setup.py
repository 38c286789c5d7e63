import sys
from pathlib import Path

import click

from bot.adapters.actions import add_to_summary
from bot.adapters.files.policy import load_profiles
from bot.adapters.secrets import secret
from bot.app.desks import open_desk
from bot.app.doctor import examine_desk, waits_for_keys
from bot.app.doctor.findings import Diagnosis
from bot.app.profiles import find_profile, require_desk
from bot.app.setup import Key, keys_of, propose_dates, trust_the_feed
from bot.cli import options
from bot.cli.commands.doctor import checklist
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.cli.screens import as_markdown
from bot.cli.setup.guide import guide, wants_trust_feed
from bot.core.errors import BullpenError
from bot.core.notify import PullRequest
from bot.core.paths import CONTROL_PATH
from bot.core.policy import Profile


@click.command()
@click.option("--profile", metavar="NAME", help="Default: every enabled profile.")
@click.option("--trust-feed", is_flag=True, help="Accept Finnhub's earnings dates without review, and push that.")
@click.option(
    "--ask/--no-ask", default=None, help="Ask for the secrets and offer to store them. Default: on a terminal."
)
@options.desk_command
def setup(root: Path, profile: str | None, trust_feed: bool, ask: bool | None) -> Result:
    """Name each secret, open the first calendar pull request, run doctor, and say what is left to do.

    It never activates the desk: that is your own edit of memory/control.md, and comes last.
    """
    require_desk(root)
    keys = keys_of(profiles := _profiles(root, profile))
    if sys.stdin.isatty() if ask is None else ask:
        guide(root, keys)
        undecided = secret("FINNHUB_API_KEY") and not any(each.file.trust_feed for each in profiles)
        trust_feed = trust_feed or bool(undecided and wants_trust_feed())
    if trust_feed:
        trust_the_feed(root, profiles)
    running = [each for each in _profiles(root, profile) if not waits_for_keys(open_desk(root, each.name, fetch=False))]
    pull, trouble = None, []
    try:
        pull = propose_dates(root, running)
    except BullpenError as error:
        trouble = [Diagnosis("calendar", "fail", str(error))]
    sections = examine_desk(root, profile, needs_keys=False)
    next(iter(sections.values())).extend(trouble)
    findings = [each for section in sections.values() for each in section]
    # An empty calendar is no failure of the set-up while the pull request that fills it is open.
    failures = [each for each in findings if each.state == "fail" and not (pull and each.check == "earnings")]
    steps = _steps(findings, failures, pull) if running else ["Nothing. To run this profile, add its secrets."]
    doctor = checklist(sections)
    blocks: list[Block] = [Heading("Secrets"), _secrets_table(keys), *doctor.blocks[:-2]]
    left: list[Block] = [Heading("What is left to do")]
    left += [Line(step, label=f"{number}.", indent=2) for number, step in enumerate(steps, 1)]
    link = f"[Open the calendar's pull request]({pull.url})" if pull else ""
    add_to_summary(f"{as_markdown(left)}\n\n{link}\n\n{as_markdown(blocks)}")
    secrets = {key.name: bool(secret(key.name)) for key in keys}
    data = {"secrets": secrets, "calendar_pull": pull.url if pull else None, "doctor": doctor.data, "left": steps}
    return Result(data, [*blocks, *left], "failed" if failures else "ok")


def _profiles(root: Path, name: str | None) -> list[Profile]:
    profiles = [find_profile(root, name)] if name else [p for p in load_profiles(root).values() if p.file.enabled]
    return sorted(profiles, key=lambda profile: profile.file.delay_min)


def _secrets_table(keys: list[Key]) -> Table:
    rows = [
        (key.name, "set" if secret(key.name) else "MISSING" if key.needed else "not set", key.about) for key in keys
    ]
    return Table(("Secret", "Here", "What it is"), rows)


def _steps(findings: list[Diagnosis], failures: list[Diagnosis], pull: PullRequest | None) -> list[str]:
    steps = [f"{each.detail} {each.remedy}".strip() for each in failures]
    steps += ["Run the set-up again."] if failures else []
    steps += [f"Read the proposed earnings dates, and merge them: {pull.url}"] if pull else []
    if not any(each.check == "switch" and each.state == "ok" for each in findings):
        steps.append(f"Last, change the line in {CONTROL_PATH} to STATUS: ACTIVE, on the default branch.")
    return steps or ["Nothing. The desk is ACTIVE."]
