from pathlib import Path

import click

from bot.app.desks import open_desk
from bot.app.doctor import examine_desk
from bot.app.doctor.findings import Diagnosis
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result
from bot.cli.screens import blocked_blocks, run_result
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
