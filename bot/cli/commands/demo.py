from collections.abc import Iterator
from datetime import date
from pathlib import Path

import click

from bot.adapters.files.folder import load_dataset
from bot.adapters.files.policy import TEMPLATE, load_profiles
from bot.app.sites import build_site
from bot.cli import options
from bot.cli.commands.backtest import score_backtests, summary_blocks
from bot.cli.output import Block, Heading, Line, Result, command_line, progress
from bot.cli.scoreboards import verdict_blocks
from bot.cli.screens import item_blocks, study_blocks, turn_blocks
from bot.core.events import PlanAdopted
from bot.reports.timeline import Item, timeline
from bot.simulation.backtest import Backtest, DateRange
from bot.simulation.results import MARKER, MARKER_TEXT, check_out, save_desk, save_tables, summarise
from bot.simulation.synthetic import write_market

WARM_UP, YEAR = date(2024, 1, 1), DateRange(date(2025, 1, 1), date(2025, 12, 31))
SYMBOLS, SEED, PICKERS = 24, 1, 50


@click.command()
@click.option("--out", type=options.NEW_FOLDER, default="bullpen-demo", show_default=True, help="Becomes a desk.")
@options.shadows(PICKERS)
@options.desk_command
def demo(root: Path, out: Path, shadows: int) -> Result:
    """Let both shipped profiles trade a made-up market for a year. Needs no key and no network."""
    profiles = [profile for profile in load_profiles(TEMPLATE).values() if profile.file.enabled]
    profiles.sort(key=lambda profile: profile.file.delay_min)
    check_out(out, [profile.name for profile in profiles])
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).write_text(MARKER_TEXT, encoding="utf-8")
    write_market(out / "data", WARM_UP, YEAR.last or WARM_UP, SYMBOLS, SEED)
    dataset = load_dataset(out / "data")
    tests = [Backtest(dataset, profile, YEAR) for profile in profiles]
    with progress("Trading a synthetic year", sum(len(test.sessions) for test in tests)) as advance:
        for test in tests:
            test.run(advance)
    boards = score_backtests(tests, shadows, TEMPLATE)
    for test in tests:
        save_desk(test, out, TEMPLATE / "policy")
        save_tables(test, out / test.desk.profile.name)
    build_site(out, out / "site")
    index = (out / "site" / "index.html").resolve()
    summaries = [summarise(test) for test in tests]
    stories = [story for test in tests for story in _stories(test)]
    refusal = next(story for story in stories if story[1].kind == "refused")
    stop = next(story for story in stories if story[1].code == "stop")
    blocks = [
        Line("Bullpen demo. The market is SYNTHETIC: every company and price is made up.", "bold yellow"),
        *_debate(tests[0]),
        Heading(f"One refusal ({refusal[0]}). Every order must pass every rule"),
        *item_blocks(refusal[1]),
        Heading(f"One stop ({stop[0]}). It rests at the broker between runs"),
        *item_blocks(stop[1]),
        *summary_blocks(summaries),
        *verdict_blocks(boards),
        *_next_steps(out, profiles[0].name),
        "",
        Line(index.as_uri(), "bold", label="Open the dashboard:"),
    ]
    data = {"synthetic": True, "out": str(out), "profiles": {summary.profile: summary for summary in summaries}}
    verdicts = {board.profile: board.verdict for board in boards}
    return Result({**data, "site": str(index), "verdicts": verdicts, "refusal": refusal[1], "stop": stop[1]}, blocks)


def _stories(test: Backtest) -> Iterator[tuple[str, Item]]:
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
        Line(backtest, indent=2, label="Your prices:"),
        Line(command_line("init", "DIR"), indent=2, label="Make a desk of your own:"),
    ]
