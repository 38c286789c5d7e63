"""`worker`."""

import sys
from pathlib import Path

import click

from bot.app.servers import serve_worker
from bot.cli import options
from bot.cli.output import Result


@click.command()
@click.option("--profile", metavar="NAME", help="Work for this one only. Default: each that has [workers].")
@click.option("--concurrency", type=click.IntRange(1, 64), default=8, metavar="N", help="Symbols at once. Default: 8.")
@options.desk_command
def worker(root: Path, profile: str | None, concurrency: int) -> Result:
    """Study symbols for runs on any host, until stopped. It needs policy/ and a model key, and keeps no broker key."""
    failed = serve_worker(root, profile, concurrency, lambda text: click.echo(text, file=sys.__stderr__))
    return Result({}, status="failed" if failed else "ok")
