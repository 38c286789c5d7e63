import re
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.adapters.clocks import SimulatedClock, SystemClock
from bot.adapters.extras import require_extra
from bot.adapters.files.policy import load_universe
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, AlpacaKeys, BadSecrets, alpaca_names, require
from bot.app.profiles import parse_time
from bot.cli import options
from bot.cli.output import Result, printable
from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.market import MARKETS, STOCKS
from bot.core.policy import Universe

if TYPE_CHECKING:
    from bot.mcp.tools import Tools

HOST, PORT = "127.0.0.1", 8000


def host_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a host name or an address; leave out the scheme and the port")
    return text


@click.command()
@click.option("--data", type=options.FOLDER, help="Serve this folder, with no key. Default: live data.")
@click.option("--now", metavar="TIME", help="The clock under --data. Default: the morning after its last prices.")
@click.option("--market", type=click.Choice(list(MARKETS)), default=STOCKS.name, help="Default: stocks.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP. Default: stdio.")
@click.option("--host", type=host_name, metavar="ADDRESS", help=f"Where to listen. Default: {HOST}.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=f"Default: {PORT}. With 0, any free one.")
@click.option("--allow-host", type=host_name, metavar="NAME", multiple=True, help="Another name to answer to.")
@options.desk_command
def mcp(
    root: Path,
    data: Path | None,
    now: str | None,
    market: str,
    http: bool,
    host: str | None,
    port: int | None,
    allow_host: tuple[str, ...],
) -> Result:
    """Serve read-only market tools to an MCP client. No tool sees an account or places an order."""
    require_extra("mcp")
    if not http and (host or port is not None or allow_host):
        raise BadInput("--host, --port and --allow-host need --http.")
    if now and not data:
        raise BadInput("--now needs --data. Live data is of the present.")
    calendar = Calendar(MARKETS[market])
    tools = _recorded(data, now, calendar) if data else _live(root, calendar)
    from bot.mcp.server import build_server, serve_http

    server = build_server(tools, live=not data)
    with suppress(KeyboardInterrupt):
        if http:
            serve_http(server, host or HOST, PORT if port is None else port, allow_host, _announce)
        else:
            server.run()
    return Result({})


def _announce(url: str) -> None:
    click.echo(f"Serving at {url}", err=True)
    if not url.startswith(("http://127.", "http://localhost:", "http://[::1]")):
        click.echo("There is no login: anyone who can reach this address can call the tools.", err=True)


def _recorded(data: Path, now: str | None, calendar: Calendar) -> "Tools":
    from bot.adapters.feeds.recorded import RecordedFeed, universe_of
    from bot.adapters.files.folder import load_dataset
    from bot.mcp.tools import Tools

    given, dataset = parse_time(now, calendar, "--now") if now else None, load_dataset(data)
    for note in dataset.notes:
        click.echo(printable(note), err=True)
    last = date.fromordinal(max(bars.days[-1] for bars in dataset.bars.values()))
    premarket = calendar.shift(last, 1).opens + timedelta(minutes=calendar.market.routine_minutes[0])
    clock = SimulatedClock(given or premarket)
    return Tools(lambda: (RecordedFeed(dataset, clock, calendar), universe_of(dataset, calendar)), calendar, clock)


def _live(root: Path, calendar: Calendar) -> "Tools":
    from bot.adapters.feeds.crypto import CryptoFeed, alpaca_coin_feed
    from bot.adapters.feeds.live import LiveFeed
    from bot.mcp.tools import Tools

    try:
        key_id, secret_key = require(alpaca_names(PLAIN_NAMES_PROFILE)[:2])
    except BadSecrets as error:
        raise BadSecrets(f"{error} Or give --data DIR, which needs no key.") from None
    keys, clock = AlpacaKeys(key_id, secret_key, expected_account=""), SystemClock()

    def feed() -> LiveFeed | CryptoFeed:
        return LiveFeed(keys, clock) if calendar.market is STOCKS else alpaca_coin_feed(keys, clock)

    def universe() -> Universe:
        return load_universe(root) if (root / "policy").is_dir() else Universe({}, {})

    universe()  # A mistake in the desk's files is told now, and not at the first call.
    return Tools(lambda: (feed(), universe()), calendar, clock)
