"""Times each MCP tool with the official client, on a small data folder and on two that are ten times as large.

A figure is the median of the calls, which go round the folder's first 20 symbols. `indicators, first` is a symbol's
first call, which computes its chart.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from mcp import Client

from bot.simulation.synthetic import write_market
from scripts.benchmarks.timing import Row
from tests.support.tool_server import http_server, stdio_server

LAST = date(2025, 3, 31)
FOLDERS = {"20 symbols, 2 years": (20, 2), "200 symbols, 2 years": (200, 2), "20 symbols, 20 years": (20, 20)}
SYMBOLS = [f"SYN{number:02}" for number in range(1, 21)]


def write_folder(folder: Path, symbols: int, years: int) -> None:
    write_market(folder, LAST - timedelta(days=365 * years), LAST, symbols, seed=7)
    days = [LAST - timedelta(days=back) for back in range(0, 365 * years, 3)]
    news = ({"symbol": f"SYN{n + 1:02}", "date": str(d), "headline": f"On {d}"} for n in range(symbols) for d in days)
    (folder / "news.jsonl").write_text("\n".join(map(json.dumps, news)))


async def call_each(server: object, rounds: int) -> dict[str, float]:
    async with Client(server) as client:

        async def median_ms(tool: str, symbols: list[str]) -> float:
            times = []
            for symbol in symbols:
                began = time.perf_counter()
                result = await client.call_tool(tool, {} if tool == "market_calendar" else {"symbol": symbol})
                times.append(time.perf_counter() - began)
                assert not result.is_error, result.content
            return 1000 * median(times)

        tools = (await client.list_tools()).tools
        first = {"indicators, first": await median_ms("indicators", SYMBOLS)}
        return first | {tool.name: await median_ms(tool.name, SYMBOLS * rounds) for tool in tools}


def measure(market: Path | None, scratch: Path, repeats: int) -> Iterator[Row]:
    folders = {}
    for label, size in FOLDERS.items():
        write_folder(folder := scratch / str(len(folders)), *size)
        with http_server("--data", str(folder)) as url:
            servers = (stdio_server("--data", str(folder)), url)
            stdio, http = (asyncio.run(call_each(server, repeats)) for server in servers)
        folders[label] = {tool: f"{stdio[tool]:.1f} / {http[tool]:.1f} ms on {label}" for tool in stdio}
    small, *larger = folders.values()
    for tool in small:
        yield Row(f"MCP {tool}, stdio / HTTP", "; ".join(times[tool] for times in larger), small[tool])
