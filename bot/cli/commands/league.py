"""The `bullpen league` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict

from bot.app.league.table import league_wait, read_picks
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table, command_line, go_on_after, progress
from bot.core.errors import BadInput
from bot.core.text import percent, shown, suggest
from bot.league.picks import EntrantWeek, Picks
from bot.league.table import ORDER, EntrantRow, LeagueTable, PairRow
from bot.reports import league as words

if TYPE_CHECKING:
    from bot.app.league.runs import LeagueStep

MOST_PAIRS = 10
PICKS_A_LINE = 3  # Lines are kept short, so that the terminal never wraps between a symbol and its return.
MOST_VERDICTS = 8  # Below this many rows, an entrant gets a written verdict only if it joined late, left or failed.


@click.group(cls=options.DeskCommandGroup, invoke_without_command=True)
def league(root: Path) -> Result | None:
    """Show who ranks stocks better than luck, recomputed from the stored rounds. Needs no key."""
    if click.get_current_context().invoked_subcommand:
        return None
    require_desk(root)
    table, latest = read_picks(root, latest_only=True)
    blocks = league_blocks(table)
    if waiting := {name: weeks[0] for name, weeks in latest.items() if weeks[0].is_waiting}:
        rows = [(row.name, _picks(waiting[row.name].best) or "none") for row in table.entrants if row.name in waiting]
        blocks += ["", Table(("Entrant", f"Best picks for the round of {table.open_rounds[-1]}"), rows)]
    blocks += [Line(reason, "yellow")] if (reason := league_wait(root)) else []
    if table.entrants:
        desk = () if root == Path() else ("--desk", root)
        blocks.append(f"\nFor each week's picks: {command_line('league', 'show', table.entrants[0].name, *desk)}")
    return Result({**asdict(table), "waiting_picks": waiting}, blocks)


@league.command()
@click.argument("entrant")
@click.option("--weeks", "most", type=click.IntRange(1), default=12, help="How many of the latest weeks to print.")
def show(root: Path, entrant: str, most: int) -> Result:
    """Show one entrant's weeks: its best and worst picks, and what they did. The JSON has every week."""
    require_desk(root)
    table, weeks = read_picks(root)
    if not (row := next((each for each in table.entrants if each.name == entrant), None)):
        hint = suggest(entrant, weeks) if weeks else "It has no round yet."
        raise BadInput(f"The league has no entrant {shown(entrant)}. {hint}")
    pairs = [pair for pair in table.pairs if entrant in (pair.first, pair.second)]
    blocks: list[Block] = [
        Heading(f"{entrant} ({row.kind}), from {row.first_round} to {row.last_round}"),
        *(Line(each, "yellow") for each in words.league_warnings(table)),
        *_entrant_blocks(row),
        *([Line(row.prompt, "", 2, "Prompt:")] if row.prompt else []),
        *_pair_blocks(pairs),
        "",
        Table(
            ("Week of", ">Rank corr.", "Best picks", "Worst picks"), [_week(each) for each in weeks[entrant][-most:]]
        ),
        Line(f"{words.PICKS_NOTE} {table.caveat}", "dim"),
    ]
    return Result({**asdict(row), "labels": table.labels, "weeks": weeks[entrant], "pairs": pairs}, blocks)


def _week(week: EntrantWeek) -> tuple[object, ...]:
    worst = " ".join(filter(None, (_picks(week.worst), words.week_note(week))))
    return week.day, "waiting" if week.is_waiting else words.correlation(week.rank_ic), _picks(week.best), worst


def _picks(picks: Picks) -> str:
    listed = [
        each.symbol + ("" if each.excess_pct is None else f" {percent(each.excess_pct)}") for each in picks.stocks
    ]
    a_line = len(listed) if picks.excess_pct is None else PICKS_A_LINE
    lines = [", ".join(listed[at : at + a_line]) for at in range(0, len(listed), a_line or 1)]
    return "\n".join(filter(None, (*lines, words.unlisted(picks))))


def league_blocks(table: LeagueTable) -> list[Block]:
    def figure(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows = [
        (
            *(row.name, row.rounds, f"{row.coverage_pct:.0f}%", figure(row.rank_ic, "+z.3f")),
            "" if row.rank_ic_low is None else f"{row.rank_ic_low:+z.3f} to {row.rank_ic_high:+z.3f}",
            *(figure(row.top_less_bottom_pct, "+z.2f"), words.evidence(row.evidence), f"${row.cost_usd:.2f}"),
            words.entrant_standing(row),
        )
        for row in table.entrants
    ]
    columns = ("Entrant", ">Rounds", ">Answered", ">Rank corr.", ">Interval", ">Top-bottom %", ">Evidence", ">Cost")
    blocks: list[Block] = [Heading(table.headline), *(Line(each, "yellow") for each in words.league_warnings(table))]
    if not rows:
        return blocks
    blocks += [Table((*columns, "Against luck"), rows), Line(ORDER, "dim"), ""]
    for place, row in enumerate(table.entrants):
        dates = words.entrant_dates(row, table)
        if place < MOST_VERDICTS or dates or words.entrant_trouble(row):
            blocks += [*_entrant_blocks(row), *([Line(f"It {dates}.", indent=2)] if dates else [])]
    blocks += _pair_blocks(table.pairs)
    waiting = f" Waiting for its result: {', '.join(map(str, table.open_rounds))}." if table.open_rounds else ""
    blocks += [Line(note)] if (note := words.rules_note(table)) else []
    return [*blocks, Line(table.caveat + waiting, "dim")]


def _entrant_blocks(row: EntrantRow) -> list[Block]:
    blocks: list[Block] = [Line(f"{row.verdict} {row.formulas_verdict}")]
    if trouble := words.entrant_trouble(row):
        blocks.append(Line(trouble[1], "yellow", 2, f"{trouble[0]}:"))
    if row.model:
        blocks.append(Line(row.model, "", 2, "Model:"))
    if came_true := ", ".join(f"{each.forecast:.0%}: {each.happened:.0%}" for each in row.calibration):
        label = f"Calibration of {row.name} (chance given: came true):"
        blocks.append(Line(f"{came_true}. Brier score {row.brier:.3f}.", "", 2, label))
    return blocks


def _pair_blocks(pairs: list[PairRow]) -> list[Block]:
    rows = [(words.correlation(pair.agreement, 2), pair.verdict) for pair in pairs[:MOST_PAIRS]]
    return ["", Table((">Agreement", "Is one better than another?"), rows)] if rows else []


@league.command()
@click.option("--data", type=options.PRICES, required=True, help="yahoo, a folder of price files, or one file.")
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

    entry, unlisted = submit_scores(root, file, entrant)
    lines = [
        f"{entry.entrant} scores {len(entry.scores)} stocks for the round of {entry.day}.",
        *([f"Not in the league, and left out: {', '.join(unlisted)}."] if unlisted else []),
        f"Open a pull request with only {entry.path}.",
        "It counts if it is merged before the round is committed, which can be early on the Saturday before.",
    ]
    return Result({"file": entry.path, "day": entry.day, "scored": len(entry.scores), "left_out": unlisted}, lines)


@league.command()
def init(root: Path) -> Result:
    """Give an older desk the shipped league.toml and league.csv. No file is overwritten."""
    from bot.app.league.files import add_league

    created = add_league(root)
    added = f"Wrote {' and '.join(created)}. Commit and push, and the first round is made on Saturday."
    return Result({"created": created}, [added if created else "This desk already has the league's files."])
