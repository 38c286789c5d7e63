"""`bullpen mcp` as a process, and the official client."""

import asyncio
import os
import sys
from contextlib import contextmanager

from mcp import Client, StdioServerParameters

from tests.support import cli


@contextmanager
def http_server(*arguments, env=None):
    """Yields its URL."""
    with cli.start("mcp", "--http", "--port", "0", *arguments, env=env) as server:
        try:
            said = []
            for line in server.stderr:
                if line.startswith("Serving at "):
                    yield line.split()[-1]
                    return
                said.append(line)
            raise AssertionError("".join(said))
        finally:
            server.kill()


def stdio_server(*arguments, python=("-m", "bot")):
    env = os.environ | {"PYTHONPATH": str(cli.ROOT)}
    return StdioServerParameters(command=sys.executable, args=["-P", *python, "mcp", *map(str, arguments)], env=env)


def talk(server, *calls):
    """The listed tools, and the result of each (name, arguments)."""

    async def session():
        async with Client(server) as client:
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(session())


def call(server, name, **arguments):
    return talk(server, (name, arguments))[1][0]
