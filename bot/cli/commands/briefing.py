from pathlib import Path

import click

from bot.app.desks import open_desk
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.core.briefing import Briefing, Dossier
from bot.core.money import plain
from bot.core.text import dollars
from bot.routines.outside import submit_by


@click.command()
@options.profile
@options.recorded_prices
@options.desk_command
def briefing(root: Path, profile: str, data: Path | None, now: str | None) -> Result:
    """Show today's briefing as this clone has it. It needs no key and no network, so pull first."""
    desk = open_desk(root, profile, data, now, read_only=True, fetch=False)
    found = desk.plan_store.briefing()
    if not found or found.day < desk.today():
        reason = "There is no briefing for today. The guard commits one when research is due: pull, and look again."
        return Result({"state": "none", "briefing": None}, [reason])
    deadline = submit_by(desk, found)
    answered = found.packet_id != desk.plan_store.next_id(found.day)
    state = "answered" if answered else "stale" if desk.clock.now() > deadline else "open"
    advice = {
        "open": f"Answer by {deadline.astimezone(desk.calendar.zone):%H:%M %Z} with `bullpen plan submit`.",
        "stale": "Its prices are too old to buy on. The next wake-up refreshes it while there is time to trade.",
        "answered": "It has been answered.",
    }[state]
    return Result({"state": state, "submit_by": deadline, "briefing": found}, [*_blocks(found), "", advice])


def _blocks(found: Briefing) -> list[Block]:
    buying = "" if found.may_buy else " Buying is switched off."
    blocks: list[Block] = [
        Heading(f"Briefing {found.packet_id} for {found.profile}"),
        f"Equity {dollars(found.equity)}, cash {dollars(found.cash)}.{buying}",
    ]
    if found.holdings:
        rows = [(h.symbol, plain(h.qty), h.average_cost, h.price, h.review_date) for h in found.holdings]
        blocks += ["", Table(("Held", ">Quantity", ">Cost", ">Price", "Review"), rows)]
    blocks += [block for dossier in found.dossiers for block in _dossier(dossier)]
    prose = {
        "Closed positions": [lesson.line() for lesson in found.lessons],
        "Method": found.method.splitlines(),
        "The owner's notes": found.notes,
        "The owner's questions": found.queries,
    }
    for title, lines in prose.items():
        blocks += [Heading(title), *(Line(line, indent=2) for line in lines)] if lines else []
    return blocks


def _dossier(dossier: Dossier) -> list[Block]:
    blocks: list[Block] = [Heading(" · ".join(filter(None, (dossier.symbol, dossier.name, dossier.sector))))]
    for source in dossier.sources:
        figures = ", ".join(f"{name}={value:.10g}" for name, value in source.figures.items())
        blocks.append(Line(f"as of {source.as_of}: {figures}", indent=2, label=source.id))
        blocks += [Line(f"{link.day} {link.publisher}: “{link.headline}”", indent=4) for link in source.links]
    return blocks + [Line(f"No {kind} source: {why}", "dim", 2) for kind, why in dossier.missing.items()]
