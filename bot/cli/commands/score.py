from pathlib import Path

import click

from bot.adapters.files.policy import load_profiles
from bot.adapters.stores.folder import FolderStore
from bot.analytics.audit import audit
from bot.app.profiles import find_profile, require_desk
from bot.app.sites import read_scoreboard
from bot.cli import options
from bot.cli.output import Block, Line, Result
from bot.cli.scoreboards import scoreboard_blocks
from bot.core.errors import BadInput
from bot.ledger.history import History
from bot.reports.scoreboard import Scoreboard


@click.command()
@click.option("--profile", metavar="NAME", help="Default: each that has a ledger.")
@options.desk_command
def score(root: Path, profile: str | None) -> Result:
    """Verify the ledger, recompute the published figures from it, and show the scoreboard. Needs no key."""
    require_desk(root)
    store, boards = FolderStore(root), {}
    blocks: list[Block] = []
    names = [find_profile(root, profile).name] if profile else list(load_profiles(root))
    for name in names:
        history = History(store, name)
        replayed = history.whole()
        if problems := audit(store, name, replayed):
            raise BadInput(problems)
        if profile or replayed.head.seq:
            board = boards[name] = read_scoreboard(root, name, replayed)
            blocks += [*scoreboard_blocks(board), "", *([Line(_verified(board), "green")] if board.events else [])]
    return Result({"profiles": boards}, blocks or ["No profile has a ledger yet, so there is nothing to score."])


def _verified(board: Scoreboard) -> str:
    whole = f"The ledger is whole: {board.events:,} events."
    if board.published_at is None:
        return f"{whole} No figures have been published yet."
    return f"{whole} The figures published at event {board.published_at:,} follow from it."
