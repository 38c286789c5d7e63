import sys
from pathlib import Path
from typing import Any

import click

from bot.app.desks import open_desk
from bot.cli import options
from bot.cli.live_debate import watch_debate
from bot.cli.model_options import ModelChoice, model_options
from bot.cli.output import Block, Heading, Result
from bot.cli.screens import plan_blocks, study_blocks, turn_blocks
from bot.core.errors import BadInput
from bot.core.evidence import Packet
from bot.core.grounding import ungrounded, wrong_figures
from bot.core.plan import Plan
from bot.risk.selling import WHILE_PAUSED
from bot.routines.manual import brief_now, record_plan
from bot.routines.propose import propose as make_proposal

_AHEAD = "The market is closed, so this is for {}. A buy needs research from its own day."


@click.command()
@options.profile
@click.option("--symbols", type=options.symbols, metavar="A,B", help="Research these, and skip the screen.")
@options.recorded_prices
@click.option("--dry-run", is_flag=True, help="Research under any switch, and store nothing.")
@model_options
@options.desk_command
def propose(
    root: Path, profile: str, symbols: list[str] | None, data: Path | None, now: str | None, dry_run: bool, **model: Any
) -> Result:
    """Research now, show the debate, and store the packet and the plan. Nothing is traded."""
    desk = open_desk(root, profile, data, now, read_only=dry_run, adjust=ModelChoice(**model).over)
    if desk.problems:
        raise BadInput(desk.problems)
    on_screen = watch_debate(desk) and sys.stdout.isatty() and sys.stderr.isatty()
    switch, briefing = brief_now(desk, symbols, dry_run=dry_run)
    if switch == "PAUSED" and not dry_run:
        violations = [WHILE_PAUSED]
        return Result({"violations": violations}, ["The desk is PAUSED. Use --dry-run to research anyway."], "blocked")
    if briefing is None:
        message = "Nothing to research: no holding is due, and the screen has no new idea that there is room for."
        return Result({"packet": None, "plan": None}, [message])
    packet, plan = make_proposal(desk, briefing)
    record_plan(desk)
    blocks = [
        *(_verdicts(packet) if on_screen else _debate(packet)),
        *plan_blocks(packet, plan),
        *_doomed(packet, plan),
        *([_AHEAD.format(briefing.day)] if briefing.day > desk.today() else []),
        *(["A dry run: nothing was stored."] if dry_run else []),
    ]
    status = "failed" if packet.studies and not any(study.assessment for study in packet.studies) else "ok"
    errors = [f"No symbol could be assessed. {_first_failure(packet)}".strip()] if status == "failed" else []
    return Result({"engine": packet.engine, "packet": packet, "plan": plan, "dry_run": dry_run}, blocks, status, errors)


def _doomed(packet: Packet, plan: Plan | None) -> list[str]:
    buys = {intent.symbol for intent in plan.intents if intent.action == "buy"} if plan else set()
    return [
        f"The gateway will refuse to buy {study.symbol}: {faults[0]}."
        for study in packet.studies
        if study.symbol in buys and (faults := wrong_figures(study) + ungrounded(study))
    ]


def _first_failure(packet: Packet) -> str:
    return next((turn.summary for study in packet.studies for turn in study.turns if turn.stance == "failed"), "")


def _verdicts(packet: Packet) -> list[Block]:
    """The turns have just been shown as they were made."""
    return [study_blocks(study)[0] for study in packet.studies]


def _debate(packet: Packet) -> list[Block]:
    blocks = [block for study in packet.studies for block in study_blocks(study)]
    return [*blocks, Heading("Trading and risk"), *turn_blocks(packet.turns)] if packet.turns else blocks
