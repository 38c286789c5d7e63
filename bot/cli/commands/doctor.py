from pathlib import Path

import click

from bot.adapters.files.policy import load_profiles
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, alpaca_names, has_alpaca_keys
from bot.cli import options
from bot.cli.desks import find_profile, require_desk
from bot.cli.doctor import DESK_CHECKS, PROFILE_CHECKS
from bot.cli.doctor.findings import Diagnosis, examine
from bot.cli.output import Block, Heading, Line, Result
from bot.cli.screens import blocked_blocks, run_result
from bot.cli.venues import venue_of
from bot.cli.wiring import open_desk
from bot.core.errors import BadInput
from bot.routines.desk import Desk
from bot.routines.manual import probe_now

_STYLES = {"ok": "green", "warn": "yellow", "fail": "red", "off": "dim"}


@click.command()
@click.option("--profile", metavar="NAME", help="Default: every enabled profile.")
@click.option("--probe", is_flag=True, help="Instead, buy and sell one share to learn how the broker treats orders.")
@options.desk_command
def doctor(root: Path, profile: str | None, probe: bool) -> Result:
    """Check the whole set-up, and say how to mend each failure. It fails when nothing could be bought.

    It only reads, unless --probe is given. The probe needs --profile, an open market and an ACTIVE desk.
    """
    require_desk(root)
    if probe:
        if not profile:
            raise BadInput("--probe places orders, so name the account with --profile.")
        return _probe(open_desk(root, profile))
    names = [find_profile(root, profile).name] if profile else _enabled(root)
    return checklist(examine_desk(root, names, asked_for=bool(profile)))


def examine_desk(root: Path, names: list[str], *, asked_for: bool) -> dict[str, list[Diagnosis]]:
    sections = {"The desk": examine(DESK_CHECKS, root)}
    return sections | {name: _examine_profile(root, name, asked_for=asked_for) for name in names}


def _enabled(root: Path) -> list[str]:
    try:
        return [name for name, profile in load_profiles(root).items() if profile.file.enabled]
    except BadInput:
        return []  # The check of the files has listed the mistakes.


def _examine_profile(root: Path, name: str, *, asked_for: bool) -> list[Diagnosis]:
    desk = open_desk(root, name, read_only=True, fetch=False)
    if not asked_for and waits_for_keys(desk):
        return [Diagnosis("keys", "off", f"It is off until it has its own: {', '.join(alpaca_names(name))}.")]
    return examine(PROFILE_CHECKS, desk)


def waits_for_keys(desk: Desk) -> bool:
    name = desk.profile.name
    optional = name != PLAIN_NAMES_PROFILE and venue_of(desk) == "alpaca"
    return optional and not has_alpaca_keys(name) and not desk.ledger.history.months()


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
    found, happened = probe_now(desk)
    result = run_result(desk, happened, blocking=True)
    result.data |= {"symbol": found.symbol, "answers": found.answers, "violations": found.violations}
    if found.violations:
        return Result(
            result.data, blocked_blocks(f"buy 1 {found.symbol}. Nothing was sent.", found.violations), "blocked"
        )
    if desk.ledger.book.qty(found.symbol) or any(o.symbol == found.symbol for o in desk.ledger.book.orders.values()):
        left = f"The probe of {found.symbol} is not cleaned up. The next run in market hours finishes that."
        result.status, result.errors = "failed", [*result.errors, left]
    return result
