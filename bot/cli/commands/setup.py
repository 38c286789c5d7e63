"""The `bullpen setup` and `bullpen doctor` commands."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from bot.adapters.actions import add_to_summary
from bot.adapters.github import GitHubSettings
from bot.adapters.secrets import require, secret
from bot.app.desks import open_profile
from bot.app.doctor import examine_desk
from bot.app.doctor.findings import Diagnosis
from bot.app.profiles import require_desk
from bot.app.setup import (
    BEFORE_PUBLISHING,
    Key,
    find_repository,
    finish_setup,
    keys_of,
    profiles_to_set_up,
    reviewing_dates,
    trust_the_feed,
)
from bot.cli import options
from bot.cli.commands.run import run_result
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.cli.screens import as_markdown, blocked_blocks
from bot.core.errors import BadInput
from bot.routines.desk import Desk
from bot.routines.manual import probe_now

_STYLES = {"ok": "green", "warn": "yellow", "fail": "red", "off": "dim"}


@options.command
@click.option("--profile", metavar="NAME", help="Default: every enabled profile.")
@click.option("--trust-feed", is_flag=True, help="Accept Finnhub's earnings dates without review, and push that.")
@click.option(
    "--ask/--no-ask", default=None, help="Ask for the secrets and offer to store them. Default: on a terminal."
)
def setup(root: Path, profile: str | None, trust_feed: bool, ask: bool | None) -> Result:
    """Name each secret, open the first calendar pull request, run doctor, and say what is left to do.

    It never activates the desk: that is your own edit of memory/control.md, and comes last.
    """
    require_desk(root)
    keys = keys_of(profiles := profiles_to_set_up(root, profile))
    if sys.stdin.isatty() if ask is None else ask:
        guide(root, keys)
        undecided = secret("FINNHUB_API_KEY") and not any(each.file.trust_feed for each in profiles)
        trust_feed = trust_feed or bool(undecided and reviewing_dates(profiles) and wants_trust_feed())
    if trust_feed:
        trust_the_feed(root, profiles)
    outcome = finish_setup(root, profile)
    sections, steps, pull = outcome.sections, outcome.steps, outcome.pull
    doctor = checklist(sections)
    blocks: list[Block] = [Heading("Secrets"), _secrets_table(keys), *doctor.blocks[:-2]]
    blocks += [Heading("Before you make anything public"), Line(BEFORE_PUBLISHING, indent=2)]
    left: list[Block] = [Heading("What is left to do")]
    left += [Line(step, label=f"{number}.", indent=2) for number, step in enumerate(steps, 1)]
    link = f"[Open the calendar's pull request]({pull.url})" if pull else ""
    add_to_summary(f"{as_markdown(left)}\n\n{link}\n\n{as_markdown(blocks)}")
    secrets = {key.name: bool(secret(key.name)) for key in keys}
    data = {"secrets": secrets, "calendar_pull": pull.url if pull else None, "doctor": doctor.data, "left": steps}
    return Result(data, [*blocks, *left], "failed" if outcome.failed else "ok")


def _secrets_table(keys: list[Key]) -> Table:
    rows = [
        (key.name, "set" if secret(key.name) else "MISSING" if key.needed else "not set", key.about) for key in keys
    ]
    return Table(("Secret", "Here", "What it is"), rows)


def guide(root: Path, keys: Sequence[Key]) -> None:
    """Asks for each secret, and stores it on GitHub if the user agrees. It also exports them, for doctor's checks."""
    settings = _sign_in(root)
    stored = settings.secret_names()
    click.echo("Paste each value; it is not shown. Press Enter to skip one.", err=True)
    typed = {key.name: value for key in keys if (value := _ask(key, key.name in stored))}
    os.environ.update(typed)
    new = [key.name for key in keys if key.name in typed or (secret(key.name) and key.name not in stored)]
    if new and _agrees(f"Store {', '.join(new)} as secrets of {os.environ['GITHUB_REPOSITORY']}?"):
        for name in new:
            settings.set_secret(name, os.environ[name].strip())
    question = "Let GitHub Actions open pull requests, for earnings dates and for plans in review?"
    if settings.actions_may_open_pulls() is False and _agrees(question):
        settings.let_actions_open_pulls()


def wants_trust_feed() -> bool:
    question = (
        "Accept Finnhub's earnings dates without your review? A wrong one could let a buy through before a report."
    )
    return click.confirm(question, default=False, err=True)


def _sign_in(root: Path) -> GitHubSettings:
    find_repository(root)
    if not secret("GITHUB_TOKEN"):
        question = "A GitHub token of the repository's owner (`gh auth token` prints one). It is not kept"
        os.environ["GITHUB_TOKEN"] = click.prompt(question, hide_input=True, err=True)
    token, repository = require(["GITHUB_TOKEN", "GITHUB_REPOSITORY"])
    return GitHubSettings(token, repository, secret("GITHUB_API_URL"))


def _ask(key: Key, is_stored: bool) -> str:
    if secret(key.name):
        return ""
    note = "stored already; paste it to check it from here" if is_stored else "needed" if key.needed else "optional"
    click.echo(f"\n{key.about}", err=True)
    answer: str = click.prompt(f"{key.name} ({note})", default="", show_default=False, hide_input=True, err=True)
    return answer.strip()


def _agrees(question: str) -> bool:
    return click.confirm(f"\n{question}", default=True, err=True)


@options.command
@click.option("--profile", metavar="NAME", help="Default: every enabled profile.")
@click.option("--probe", is_flag=True, help="Instead, buy and sell one share to learn how the broker treats orders.")
def doctor(root: Path, profile: str | None, probe: bool) -> Result:
    """Check the whole set-up, and say how to mend each failure. It fails when nothing could be bought.

    It only reads, unless --probe is given. The probe needs --profile, an open market and an ACTIVE desk.

    The probe places and cancels low buys, buys one share, amends its stop and sells it, all through the gateway. The
    symbol counts as one of the week's new positions. If the probe dies, the next run in market hours sells the share.
    """
    require_desk(root)
    if probe:
        if not profile:
            raise BadInput("--probe places orders, so name the account with --profile.")
        return _probe(open_profile(root, profile))
    return checklist(examine_desk(root, profile, needs_keys=bool(profile)))


def checklist(sections: dict[str, list[Diagnosis]]) -> Result:
    blocks: list[Block] = []
    for title, findings in sections.items():
        blocks.append(Heading(title))
        for each in findings:
            blocks.append(Line(each.detail, _STYLES[each.state], 2, f"{each.state:4} {each.check}:"))
            blocks += [Line(each.remedy, indent=7, label="Remedy:")] if each.remedy else []
    failed = sum(each.state == "fail" for findings in sections.values() for each in findings)
    blocks += ["", f"{failed} of the checks failed." if failed else "No check failed."]
    desk, *names = sections
    data = {"desk": sections[desk], "profiles": {name: sections[name] for name in names}, "failed": failed}
    return Result(data, blocks, "failed" if failed else "ok")


def _probe(desk: Desk) -> Result:
    found, run = probe_now(desk)
    result = run_result(desk, run, blocking=True)
    result.data |= {"symbol": found.symbol, "answers": found.answers, "violations": found.violations}
    if found.violations:
        return Result(
            result.data, blocked_blocks(f"buy 1 {found.symbol}. Nothing was sent.", found.violations), "blocked"
        )
    if desk.ledger.book.qty(found.symbol) or any(o.symbol == found.symbol for o in desk.ledger.book.orders.values()):
        left = f"The probe of {found.symbol} is not cleaned up. The next run in market hours finishes that."
        result.status, result.errors = "failed", [*result.errors, left]
    return result
