"""What `bullpen check --run` adds: each profile's decision of today, as the schedule would make it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bot.app.desks import open_profile
from bot.cli.output import Block, Heading, Result, Table
from bot.core.errors import BadInput, BullpenError
from bot.core.text import counted, shorten
from bot.reports.rebalances import weight_blocks
from bot.risk.targets import within_limits
from bot.routines.manual import rehearse_decision

MOST_SCORES = 10


def with_decisions(checked: Result, root: Path, names: Sequence[str]) -> Result:
    """Adds each profile's trial decision to the result of `check`. One profile's failure does not stop the others."""
    decisions, blocks, errors = dict[str, Any](), [*checked.blocks], dict[str, BullpenError]()
    for name in names:
        try:
            decisions[name], shown = _decision(root, name)
            blocks += shown
        except BullpenError as error:
            errors[name] = error
    blocks += ["", "A rehearsal: nothing was stored or traded."] if decisions else []
    said = [f"{name}: {error}" for name, error in errors.items()]
    data = checked.data | {"decisions": decisions, "failures": said}
    if problems := [each for error in errors.values() if isinstance(error, BadInput) for each in error.problems]:
        return Result(data | {"problems": problems}, blocks, "bad_input", said)
    return Result(data, blocks, "failed" if errors else "ok", said)


def _decision(root: Path, name: str) -> tuple[dict[str, Any], list[Block]]:
    desk = open_profile(root, name, read_only=True, fetch=False)
    day, given = rehearse_decision(desk)
    book, kind, answer = desk.ledger.book, "weights" if desk.is_portfolio else "scores", given.answer
    blocks: list[Block] = [Heading(f"{name}: the {kind} of {desk.strategy.name} for {day}")]
    if answer is None:
        blocks.append("It asks for no change.")
    elif desk.is_portfolio:
        blocks += weight_blocks(answer, book, within_limits(answer, desk.profile.limits, desk.sectors)[1])
    else:
        best = [(symbol, f"{answer[symbol]:.4g}") for symbol in given.ranked[:MOST_SCORES]]
        blocks += [Table(("Symbol", ">Score"), best)] if best else []
        blocks.append(f"It wants {len(answer)} of {counted(len(desk.symbols), 'symbol')}.")
    if alert := book.alert("DATA_MISSING"):
        blocks.append(alert.text)
    if given.state:
        blocks.append(f"It leaves market.state as {shorten(given.state, 200)}")
    if not (is_due := not desk.is_portfolio or desk.strategy.is_due(book.decided_on, day)):
        blocks.append(f"It decided for this period on {book.decided_on}, so the schedule will not ask it on {day}.")
    data = {"strategy": desk.strategy.name, "day": day, kind: answer, "is_due": is_due}
    return data | {"state": json.loads(given.state or "{}")}, blocks
