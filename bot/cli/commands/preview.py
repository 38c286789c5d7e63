from pathlib import Path

import click

from bot.adapters.stores.git_objects import Repository
from bot.app.profiles import require_desk
from bot.app.pulls import OWNER_PATHS, compare, files_of
from bot.cli import options
from bot.cli.output import Block, Heading, Line, Result, Table
from bot.core.errors import BadInput
from bot.core.money import plain
from bot.reports.preview import LOOK_BACK_DAYS

_STYLES = {"loosens": "red", "tightens": "green", "other": ""}


@click.command()
@click.option("--against", metavar="COMMIT", default="HEAD", show_default=True, help="The policy to compare with.")
@options.desk_command
def preview(root: Path, against: str) -> Result:
    """Show what your edits of policy/ and control.md loosen and tighten, and which past verdicts they would turn."""
    require_desk(root)
    repository = Repository(root) if (root / ".git").exists() else None
    if not repository or against.startswith("-") or not (commit := repository.resolve(f"{against}^{{commit}}")):
        raise BadInput(f"{root.resolve()} has no commit {against!r} to compare with. Commit the desk first.")
    with files_of(repository, commit, OWNER_PATHS) as before:
        found = compare(root, before, root)
    data = {"changes": found.changes, "verdicts": found.verdicts, "flips": found.flips}
    if not found.changes:
        return Result(data, ["No limit, setting or control line changes."])
    changes = sorted(found.changes, key=lambda change: list(_STYLES).index(change.direction))
    blocks: list[Block] = [Line(each.text, _STYLES[each.direction], label=f"{each.direction}:") for each in changes]
    blocks.append(
        Heading(f"Verdicts of the last {LOOK_BACK_DAYS} days that turn: {len(found.flips)} of {found.verdicts}")
    )
    rows = [
        (
            f.day,
            f.profile,
            f"{plain(f.qty)} {f.symbol}",
            "approved" if f.now_approved else "refused",
            "; ".join(f.rules),
        )
        for f in found.flips
    ]
    return Result(data, [*blocks, *([Table(("Day", "Profile", "Buy", "Would be", "Rule"), rows)] if rows else [])])
