from pathlib import Path

import click

from bot.app.sites import build_site
from bot.cli import options
from bot.cli.output import Line, Result
from bot.core.text import counted


@click.command()
@click.option("--out", type=options.NEW_FOLDER, required=True, help="A new or empty folder, or an earlier site.")
@options.desk_command
def site(root: Path, out: Path) -> Result:
    """Build the dashboard from the files here. It changes nothing in the desk, and needs no key."""
    pages = sum(path.endswith(".html") for path in build_site(root, out))
    index = (out / "index.html").resolve()
    data = {"out": str(out), "index": str(index), "pages": pages}
    return Result(data, [f"Wrote {counted(pages, 'page')} to {out}.", Line(index.as_uri(), label="Open")])
