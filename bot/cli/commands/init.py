from pathlib import Path

import click

from bot.adapters.files.policy import TEMPLATE
from bot.app import deployment
from bot.app.profiles import require_desk
from bot.cli import options
from bot.cli.output import Result, command_line
from bot.core.errors import BadInput


@click.command()
@click.argument("folder", metavar="DIR", type=options.NEW_FOLDER, required=False)
@click.option("--no-workflows", is_flag=True, help="Leave out .github/, for a desk that does not run on GitHub.")
@click.option("--upgrade", is_flag=True, help="Give a desk this Bullpen and its workflows. Changes only .github/.")
@options.desk_command
def init(root: Path, folder: Path | None, no_workflows: bool, upgrade: bool) -> Result:
    """Make a new desk in DIR, PAUSED and with the shipped policy. No file is ever overwritten."""
    root = folder or root
    if upgrade:
        require_desk(root)
        written = [file.as_posix() for file in deployment.upgrade(root)]
        return Result({"desk": str(root), "written": written}, ["Upgraded .github/. Commit and push it."])
    if (root / "policy").exists():
        raise BadInput(f"{root.resolve()} is a desk already, and was left as it is. Look it over with `bullpen check`.")
    files = {path.relative_to(TEMPLATE): path for path in TEMPLATE.rglob("*") if path.is_file()}
    files |= {} if no_workflows else deployment.deployment()
    created = {file: files[file] for file in sorted(files) if not (root / file).exists()}
    deployment.copy_into(root, created)
    where = () if root.resolve() == Path.cwd() else ("--desk", root)
    lines = [
        f"Made a desk in {root.resolve()}",
        "It is PAUSED, so nothing trades until you edit memory/control.md.",
        f"Next: read policy/, then run `{command_line('check', *where)}`.",
    ]
    return Result({"desk": str(root), "created": [file.as_posix() for file in created]}, lines)
