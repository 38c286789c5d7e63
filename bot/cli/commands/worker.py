import os
import re
import sys
from pathlib import Path

import click

from bot.adapters.extras import require_extra
from bot.adapters.files.policy import AGENTS, load_profiles
from bot.adapters.llm.endpoint import Endpoint
from bot.app.engines import endpoint_of
from bot.app.profiles import find_profile, require_desk
from bot.cli import options
from bot.cli.output import Result, printable
from bot.core.errors import BadInput, BullpenError, Problem
from bot.core.policy import Profile
from bot.core.text import counted

# Any profile's broker keys, and the tokens that could push a plan or speak for the owner.
_NOT_FOR_WORKERS = re.compile(r"(\w+_)?(ALPACA|APCA|BINANCE)_\w+|TELEGRAM_\w+|(GITHUB|GH)_TOKEN")


@click.command()
@click.option("--profile", metavar="NAME", help="Work for this one only. Default: each that has [workers].")
@click.option("--concurrency", type=click.IntRange(1, 64), default=8, metavar="N", help="Symbols at once. Default: 8.")
@options.desk_command
def worker(root: Path, profile: str | None, concurrency: int) -> Result:
    """Study symbols for runs on any host, until stopped. It needs policy/ and a model key, and keeps no broker key."""
    require_extra("workers")
    require_desk(root)
    _drop_keys()
    profiles = [find_profile(root, profile)] if profile else list(load_profiles(root).values())
    url = _redis_of(profiles)
    from redis import RedisError

    from bot.workers.board import Board
    from bot.workers.serve import serve

    board = Board(url)
    try:
        board.waiting()
    except RedisError as error:
        raise BullpenError(
            f"Redis at {url} failed: {error} Start it with `redis-server`; see docs/workers.md."
        ) from None
    trusted = {each.name: own for each in profiles if each.agents.workers and (own := _model_server(each))}
    engines = ", ".join(dict.fromkeys([*(each.provider_name for each in trusted.values()), "heuristic"]))
    ready = f"Ready on {url}, for {counted(concurrency, 'symbol')} at once. Engines: {engines}."
    failed = serve(board, trusted, concurrency, lambda: click.echo(ready, file=sys.__stderr__))
    return Result({}, status="failed" if failed else "ok")


def _drop_keys() -> None:
    """By starting afresh without them: a variable that is only deleted can still be read from the process."""
    if names := sorted(filter(_NOT_FOR_WORKERS.fullmatch, os.environ)):
        click.echo(f"Dropped, as a worker has no use for them: {', '.join(names)}.", err=True)
        os.execve(sys.executable, sys.orig_argv, {name: v for name, v in os.environ.items() if name not in names})


def _redis_of(profiles: list[Profile]) -> str:
    urls = {each.agents.workers.url for each in profiles if each.agents.workers}
    if not urls:
        raise BadInput(Problem(AGENTS, 0, "no run would send a task", "Add the line [workers] at its end."))
    if len(urls) > 1:
        raise BadInput("The profiles name different Redis servers. Choose one with --profile.")
    return urls.pop()


def _model_server(profile: Profile) -> Endpoint | None:
    """Making a client checks the key now, and loads the SDK once for all of the worker's processes."""
    from bot.adapters.llm.client import Client

    try:
        if endpoint := endpoint_of(profile.agents):
            Client(endpoint)
    except BullpenError as error:
        click.echo(printable(f"It will refuse the tasks of {profile.name}. {error}"), err=True)
        return None
    return endpoint
