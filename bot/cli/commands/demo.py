"""The `bullpen demo` command."""

from collections.abc import Iterator
from pathlib import Path

import click

from bot.app.demo import PLANTED, run_demo
from bot.cli import options
from bot.cli.commands.league import league_blocks
from bot.cli.commands.score import verdict_blocks
from bot.cli.output import Block, Heading, Line, Result, command_line, progress
from bot.cli.screens import item_blocks, study_blocks, turn_blocks
from bot.core.events import PlanAdopted
from bot.reports.timeline import Item, timeline
from bot.simulation.backtest import Backtest
from bot.simulation.report import summary_blocks
from bot.simulation.results import summarise


@options.command
@click.option("--out", type=options.NEW_FOLDER, default="bullpen-demo", show_default=True, help="Becomes a desk.")
@options.shadows(50)
def demo(root: Path, out: Path, shadows: int) -> Result:
    """Let both shipped profiles trade a made-up market for a year, beside a league. Needs no key and no network."""
    tests, boards, league = run_demo(out, shadows, progress)
    index = (out / "site" / "index.html").resolve()
    summaries = [summarise(test) for test in tests]
    items = [item for test in tests for item in _dated_items(test)]
    refusal = next(each for each in items if each[1].kind == "refused")
    stop = next(each for each in items if each[1].code == "stop")
    blocks = [
        Line("Bullpen demo. The market is SYNTHETIC: every company and price is made up.", "bold yellow"),
        *_debate(tests[0]),
        Heading(f"One refusal ({refusal[0]}). Every order must pass every rule"),
        *item_blocks(refusal[1]),
        Heading(f"One stop ({stop[0]}). It rests at the broker between runs"),
        *item_blocks(stop[1]),
        *summary_blocks(summaries),
        *verdict_blocks(boards),
        Heading("The league scores every stock, every week, so it knows sooner"),
        Line(PLANTED, "yellow"),
        *league_blocks(league),
        *_next_steps(out, summaries[0].profile),
        "",
        Line(index.as_uri(), "bold", label="Open the dashboard:"),
    ]
    data = {"synthetic": True, "out": str(out), "profiles": {each.profile: each.as_dict() for each in summaries}}
    data["league"] = league
    verdicts = {board.profile: board.verdict for board in boards}
    return Result({**data, "site": str(index), "verdicts": verdicts, "refusal": refusal[1], "stop": stop[1]}, blocks)


def _dated_items(test: Backtest) -> Iterator[tuple[str, Item]]:
    name = test.desk.profile.name
    for day in timeline(test.desk.ledger.recorded, test.desk.calendar, name):
        yield from ((f"{name}, {day.day}", item) for item in day.items)


def _debate(test: Backtest) -> list[Block]:
    adopted = next(entry.event for entry in test.desk.ledger.recorded if isinstance(entry.event, PlanAdopted))
    packet = test.desk.plan_store.packet(adopted.plan_id)
    assert packet
    study = packet.study(adopted.intents[-1][0])
    assert study
    return [*study_blocks(study, f"One debate ({packet.profile}, {adopted.day}). "), *turn_blocks(packet.turns)]


def _next_steps(out: Path, profile: str) -> list[Block]:
    backtest = command_line("backtest", "--data", "DIR", "--profile", profile, "--out", "out")
    return [
        Heading("What next"),
        Line(f"{out}/memory/{profile}/journal/", indent=2, label="Read the journal:"),
        Line(command_line("status", "--desk", out), indent=2, label="Look at the books:"),
        Line(command_line("score", "--desk", out), indent=2, label="Check the figures:"),
        Line(command_line("league", "--desk", out), indent=2, label="See the league:"),
        Line(backtest, indent=2, label="Your prices:"),
        Line(command_line("init", "DIR"), indent=2, label="Make a desk of your own:"),
    ]
