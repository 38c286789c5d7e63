"""The `bullpen watchlist` commands, which show and make the daily report."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.adapters.stores.folder import FolderStore
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Line, Result
from bot.core.paths import WATCHLIST_PATH
from bot.reports.watchlist import report_lines
from bot.watchlist.record import WatchRecord
from bot.watchlist.score import score_calls

if TYPE_CHECKING:
    from bot.app.watchlist import WatchStep


@click.group(cls=options.DeskCommandGroup, invoke_without_command=True)
def watchlist(root: Path) -> Result | None:
    """Show the latest daily report, after checking its record of calls. Needs no key."""
    if click.get_current_context().invoked_subcommand:
        return None
    require_desk(root)
    record = WatchRecord(FolderStore(root))
    none = f"There is no report yet. Each trading morning brings one on the symbols in {WATCHLIST_PATH}."
    lines = [("", line) if isinstance(line, str) else line for line in report_lines(record) or [none]]
    blocks = [Line(text, label=f"{label}:" if label and text else label) for label, text in lines]
    return Result({"report": record.report, "score": score_calls(record)}, blocks)


@watchlist.command()
@click.option(
    "--step", type=click.Choice(["gather", "debate", "store", "publish"]), help="Only this step. Default: each in turn."
)
def run(root: Path, step: "WatchStep | None") -> Result:
    """Make and send today's report, if it is due. It trades nothing, and runs under any switch."""
    from bot.app.watchlist import WatchRun

    (done := WatchRun(root)).run(step)
    data = {"report": done.lines, "warnings": done.warnings, "failures": done.failures}
    return Result(data, done.lines, "failed" if done.failures else "ok", [*done.warnings, *done.failures])
