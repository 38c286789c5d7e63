"""The `bullpen mcp` and `bullpen worker` commands, which run servers."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import click

from bot.adapters.extras import require_extra
from bot.adapters.secrets import BadSecrets
from bot.app.servers import live_tools, recorded_tools, serve_worker
from bot.cli import options
from bot.cli.output import Result
from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.market import MARKETS, STOCKS

HOST, PORT = "127.0.0.1", 8000


def host_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*", text, re.ASCII):
        raise ValueError(f"{text!r} is not a host name or an address; leave out the scheme and the port")
    return text


@options.command
@click.option("--data", type=options.DATA, help="Serve this folder or price file, with no key. Default: live data.")
@click.option("--now", metavar="TIME", help="The clock under --data. Default: the morning after its last prices.")
@click.option("--market", type=click.Choice(list(MARKETS)), default=STOCKS.name, help="Default: stocks.")
@click.option("--http", is_flag=True, help="Serve streamable HTTP. Default: stdio.")
@click.option("--host", type=host_name, metavar="ADDRESS", help=f"Where to listen. Default: {HOST}.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help=f"Default: {PORT}. With 0, any free one.")
@click.option("--allow-host", type=host_name, metavar="NAME", multiple=True, help="Another name to answer to.")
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
    """Serve read-only market tools to an MCP client. No tool sees an account or places an order.

    Live prices need Alpaca's two keys. Those can trade, so take them from a paper account that no profile uses. Under
    --data, no price, split or headline later than the clock is shown.

    HTTP has no login and no TLS, so put a proxy in front of it beyond loopback. A request's Host and Origin must name
    loopback, --host or an --allow-host name, and its body may have up to 64 KiB.
    """
    require_extra("mcp")
    if not http and (host or port is not None or allow_host):
        raise BadInput("--host, --port and --allow-host need --http.")
    if now and not data:
        raise BadInput("--now needs --data. Live data is of the present.")
    calendar = Calendar(MARKETS[market])
    try:
        tools = recorded_tools(data, now, calendar) if data else live_tools(root, calendar)
    except BadSecrets as error:
        raise BadSecrets(f"{error} Or give --data DIR, which needs no key.") from None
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


@options.command
@click.option("--profile", metavar="NAME", help="Work for this one only. Default: each that has [workers].")
@click.option("--concurrency", type=click.IntRange(1, 64), default=8, metavar="N", help="Symbols at once. Default: 8.")
def worker(root: Path, profile: str | None, concurrency: int) -> Result:
    """Study symbols for runs on any host, until stopped. It needs policy/ and a model key, and keeps no broker key.

    Each symbol in hand has a process, and it takes two workers to match a run's own 16 threads. A worker reads policy/
    once, at its start, and sends its model key only to the server named there. All workers share the provider's limits
    and the budgets through Redis, so keep their clocks in step.
    """
    failed = serve_worker(root, profile, concurrency, lambda text: click.echo(text, file=sys.__stderr__))
    return Result({}, status="failed" if failed else "ok")
