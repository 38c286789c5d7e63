"""`league`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict

from bot.app.league.table import league_wait, read_league
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, command_line, go_on_after, progress
from bot.league.table import LeagueTable
from bot.reports.league import league_warnings, rules_note

if TYPE_CHECKING:
    from bot.app.league.runs import LeagueStep

MOST_PAIRS = 10


@click.group(cls=options.DeskCommandGroup, invoke_without_command=True)
def league(root: Path) -> Result | None:
    """Show who ranks stocks better than luck, recomputed from the stored rounds. Needs no key."""
    if click.get_current_context().invoked_subcommand:
        return None
    require_desk(root)
    table = read_league(root)
    waiting = [Line(reason, "yellow")] if (reason := league_wait(root)) else []
    return Result(asdict(table), [*league_blocks(table), *waiting])


def league_blocks(table: LeagueTable) -> list[Block]:
    def figure(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows = [
        (
            *(row.name, row.rounds, f"{row.coverage_pct:.0f}%", figure(row.rank_ic, "+z.3f")),
            "" if row.rank_ic_low is None else f"{row.rank_ic_low:+z.3f} to {row.rank_ic_high:+z.3f}",
            *(figure(row.top_less_bottom_pct, "+z.2f"), figure(row.brier, ".3f"), f"${row.cost_usd:.2f}"),
            row.standing.replace("_", " ") + ("" if row.active else " (left)"),
        )
        for row in table.entrants
    ]
    columns = ("Entrant", ">Rounds", ">Answered", ">Rank corr.", ">Interval", ">Top-bottom %", ">Brier", ">Cost")
    blocks: list[Block] = [Heading(table.headline), *(Line(each, "yellow") for each in league_warnings(table))]
    if not rows:
        return blocks
    blocks += [Table((*columns, "Against luck"), rows), ""]
    for row in table.entrants:
        blocks.append(Line(f"{row.verdict} {row.formulas_verdict}"))
        blocks += [Line(row.error, "yellow", 2, "In its last round:")] if row.error else []
        if came_true := ", ".join(f"{each.forecast:.0%}: {each.happened:.0%}" for each in row.calibration):
            blocks.append(Line(came_true, "", 2, f"Calibration of {row.name} (chance given: came true):"))
    pairs = sorted(table.pairs, key=lambda pair: pair.standing not in ("ahead", "behind"))[:MOST_PAIRS]
    if pairs:
        alike = [(figure(pair.agreement, "+z.2f"), pair.verdict) for pair in pairs]
        blocks += ["", Table((">Agreement", "Is one better than another?"), alike)]
    waiting = f" Waiting for its result: {', '.join(map(str, table.open_rounds))}." if table.open_rounds else ""
    blocks += [Line(note)] if (note := rules_note(table)) else []
    return [*blocks, Line(table.caveat + waiting, "dim")]


@league.command()
@click.option("--data", type=options.DATA, required=True, help="A folder of daily price files, or one file.")
@click.option("--out", type=options.NEW_FOLDER, required=True, help="Becomes a desk that holds the rounds.")
@click.option("--from", "start", type=options.day, metavar="DATE", help="Earlier bars are only history.")
@click.option("--to", "end", type=options.day, metavar="DATE", help="The last day whose prices are used.")
@click.option("--entrant", "only", multiple=True, metavar="NAME", help="Only this one. Repeat it for more.")
@click.option("--with-model", is_flag=True, help="Also ask the two shipped models, which spends Groq's quota.")
@click.option("--show-names", is_flag=True, help="Show models the tickers and headlines, which they may remember.")
def backtest(root: Path, out: Path, show_names: bool, **given: Any) -> Result:
    """Run a round a week on recorded prices, with this desk's entrants or the shipped ones.

    A model that you entered takes part if its key is set, and its cost is printed first. The two shipped models
    take part only with --with-model or --entrant.
    """
    from bot.app.league.backtests import backtest_league

    desk = None if root == Path() else root
    done = backtest_league(**given, out=out, desk=desk, masked=not show_names, confirm=go_on_after, progress=progress)
    blocks = [*league_blocks(done.table), *(Line(note, label="Note:") for note in done.notes)]
    again = f"\nTo see it again: {command_line('league', '--desk', out)}"
    return Result({**asdict(done.table), "notes": done.notes, "out": str(out)}, [*blocks, again])


@league.command()
@click.option("--step", type=click.Choice(["gather", "ask", "store"]), help="Only this step. Default: each in turn.")
def run(root: Path, step: "LeagueStep | None") -> Result:
    """Score the rounds that have ended, and make this week's if it is not made yet. It sends no order."""
    from bot.app.league.runs import run_league

    report = run_league(root, step)
    data = {"settled": report.settled, "committed": report.committed, "counts_from": report.counts_from}
    lines = report.lines or ([] if step else ["Nothing is due. The next round is made on Saturday."])
    return Result({**data, "report": report.lines, "warnings": report.warnings}, lines, errors=report.warnings)


@league.command()
@click.argument("file", type=options.FILE)
@click.option("--entrant", required=True, metavar="NAME", help="Yours. Keep it from week to week.")
def submit(root: Path, file: Path, entrant: str) -> Result:
    """Enter the next round with FILE, a table of symbol,score in which higher is better. Needs no key.

    A table with only a `rank` will do, and 1 is then the best. It writes one file, for you to commit and
    open as a pull request.
    """
    from bot.app.league.outside import submit_scores

    entry, strangers = submit_scores(root, file, entrant)
    lines = [
        f"{entry.entrant} scores {len(entry.scores)} stocks for the round of {entry.day}.",
        *([f"Not in the league, and left out: {', '.join(strangers)}."] if strangers else []),
        f"Open a pull request with only {entry.path}.",
        "It counts if it is merged before the round is committed, which can be early on the Saturday before.",
    ]
    return Result({"file": entry.path, "day": entry.day, "scored": len(entry.scores), "left_out": strangers}, lines)


@league.command()
def init(root: Path) -> Result:
    """Give an older desk the shipped league.toml and league.csv. No file is overwritten."""
    from bot.app.league.files import add_league

    created = add_league(root)
    added = f"Wrote {' and '.join(created)}. Commit and push, and the first round is made on Saturday."
    return Result({"created": created}, [added if created else "This desk already has the league's files."])
