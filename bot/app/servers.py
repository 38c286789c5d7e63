"""Prepares the MCP tool server and a research worker. Neither can reach a broker, the store or the gateway."""

import logging
import os
import re
import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.adapters.extras import require_extra
from bot.adapters.files.league import debate_profiles
from bot.adapters.files.policy import AGENTS, load_profiles, load_universe
from bot.adapters.llm.endpoint import Endpoint
from bot.adapters.secrets import data_keys, redact
from bot.app.engines import endpoint_of
from bot.app.profiles import find_profile, parse_time, premarket, require_desk
from bot.core.calendar import DAY, Calendar
from bot.core.errors import BadInput, BullpenError, Problem
from bot.core.market import STOCKS
from bot.core.policy import Profile, Universe
from bot.core.text import counted, without_controls

if TYPE_CHECKING:
    from bot.mcp.tools import Tools

log = logging.getLogger(__name__)

# The secrets that a worker must not hold: broker keys, and tokens that could push to git or send messages.
_NOT_FOR_WORKERS = re.compile(r"(\w+_)?(ALPACA|APCA|BINANCE)_\w+|TELEGRAM_\w+|NOTIFY_URLS|(GITHUB|GH)_TOKEN")


def recorded_tools(data: Path, now: str | None, calendar: Calendar) -> "Tools":
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of
    from bot.adapters.files.folder import load_dataset
    from bot.mcp.tools import Tools

    given, dataset = parse_time(now, calendar) if now else None, load_dataset(data)
    for note in dataset.notes:
        log.warning("%s", without_controls(note))
    last = date.fromordinal(max(bars.days[-1] for bars in dataset.bars.values()))
    clock = SimulatedClock(given or premarket(last + DAY, calendar))
    return Tools(lambda: (RecordedFeed(dataset, clock, calendar), universe_of(dataset, calendar)), calendar, clock)


def live_tools(root: Path, calendar: Calendar) -> "Tools":
    from bot.adapters.feeds.crypto import CryptoFeed, alpaca_coin_feed
    from bot.adapters.feeds.live import LiveFeed
    from bot.mcp.tools import Tools

    keys, clock = data_keys(), SystemClock()

    def feed() -> LiveFeed | CryptoFeed:
        return LiveFeed(keys, clock) if calendar.market is STOCKS else alpaca_coin_feed(keys, clock)

    def universe() -> Universe:
        return load_universe(root) if (root / "policy").is_dir() else Universe({}, {})

    universe()  # Load once now, so that a mistake in the desk's files fails at start-up.
    return Tools(lambda: (feed(), universe()), calendar, clock)


def serve_worker(root: Path, profile: str | None, concurrency: int, announce: Callable[[str], None]) -> bool:
    """Runs a worker until it is stopped, and returns whether it failed. Broker keys are dropped first."""
    require_extra("workers")
    require_desk(root)
    _drop_keys()
    profiles = [find_profile(root, profile)] if profile else [*load_profiles(root).values(), *debate_profiles(root)]
    url = _redis_of(profiles)
    from redis import RedisError

    from bot.workers.board import Board
    from bot.workers.worker import serve

    board = Board(url)
    try:
        board.waiting()
    except RedisError as error:
        raise BullpenError(
            f"Redis at {url} failed: {error} Start it with `redis-server`; see docs/models.md."
        ) from None
    trusted = {each.name: own for each in profiles if each.agents.workers and (own := _model_server(each))}
    engines = ", ".join(dict.fromkeys([*(each.provider_name for each in trusted.values()), "heuristic"]))
    ready = f"Ready on {url}, for {counted(concurrency, 'symbol')} at once. Engines: {engines}."
    return bool(serve(board, trusted, concurrency, lambda: announce(ready)))


def _drop_keys() -> None:
    """Re-executes the process without the forbidden secrets, since a deleted variable stays readable in /proc."""
    if names := sorted(filter(_NOT_FOR_WORKERS.fullmatch, os.environ)):
        log.warning("Dropped, as a worker has no use for them: %s.", ", ".join(names))
        os.execve(sys.executable, sys.orig_argv, {name: v for name, v in os.environ.items() if name not in names})


def _redis_of(profiles: list[Profile]) -> str:
    urls = {each.agents.workers.url for each in profiles if each.agents.workers}
    if not urls:
        raise BadInput(Problem(AGENTS, 0, "no run would send a task", "Add the line [workers] at its end."))
    if len(urls) > 1:
        raise BadInput("The profiles name different Redis servers. Name one profile.")
    return urls.pop()


def _model_server(profile: Profile) -> Endpoint | None:
    """The profile's model server, if usable. Making a client here checks the key and loads the SDK before forking."""
    from bot.adapters.llm.client import Client

    try:
        if endpoint := endpoint_of(profile.agents):
            Client(endpoint)
    except BullpenError as error:
        log.warning("It will refuse the tasks of %s. %s", profile.name, redact(str(error)))
        return None
    return endpoint
