import shlex
import shutil
from pathlib import Path

import click

from bot.adapters.files.policy import TEMPLATE
from bot.cli import options
from bot.cli.output import Result
from bot.core.errors import BadInput


@click.command()
@click.argument("folder", metavar="DIR", type=options.NEW_FOLDER, required=False)
@options.desk_command
def init(root: Path, folder: Path | None) -> Result:
    """Make a new desk in DIR, PAUSED and with the shipped policy. No file is ever overwritten."""
    root = folder or root
    if (root / "policy").exists():
        raise BadInput(f"{root.resolve()} is a desk already, and was left as it is. Look it over with `bullpen check`.")
    files = sorted(path.relative_to(TEMPLATE) for path in TEMPLATE.rglob("*") if path.is_file())
    created = [file for file in files if not (root / file).exists()]
    for file in created:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATE / file, root / file)
    where = "" if root.resolve() == Path.cwd() else f" --desk {shlex.quote(str(root))}"
    lines = [
        f"Made a desk in {root.resolve()}",
        "It is PAUSED, so nothing trades until you edit memory/control.md.",
        f"Next: read policy/, then run `bullpen check{where}`.",
    ]
    return Result({"desk": str(root), "created": [file.as_posix() for file in created]}, lines)
