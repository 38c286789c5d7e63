"""Asks an MCP server for a briefing's evidence, and gives up at a deadline even if the server hangs."""

import asyncio
from collections.abc import Sequence

from pydantic import ValidationError

from bot.adapters.deadline import within
from bot.adapters.extras import missing_extra
from bot.adapters.secrets import excerpt
from bot.core.errors import Unavailable
from bot.core.policy import McpServer
from bot.core.tools import TOOL_FOR, Evidence, Wanted


def ask_server(server: McpServer, wanted: Sequence[Wanted]) -> tuple[dict[Wanted, Evidence], str]:
    """The evidence that the server gave in time, and the reason if some is missing. It never raises."""
    if remedy := missing_extra("mcp"):
        return {}, remedy
    from mcp import Client

    answers: dict[Wanted, Evidence] = {}

    async def ask() -> None:
        refused = ""
        # The results are validated below, by `Evidence`.
        async with Client(server.url, validate_tool_results=False) as client:
            for symbol, kind in wanted:
                result = await client.call_tool(TOOL_FOR[kind], {"symbol": symbol})
                if result.is_error:
                    refused = refused or " ".join(getattr(part, "text", "") for part in result.content) or "No reason."
                else:
                    answers[symbol, kind] = Evidence.model_validate(result.structured_content)
        if refused:
            raise Unavailable(refused)

    try:
        within(server.timeout_s, lambda: asyncio.run(asyncio.wait_for(ask(), server.timeout_s)))
    except TimeoutError:
        return dict(answers), f"It did not finish within its `timeout_s` of {server.timeout_s:g}."
    except Exception as error:
        return dict(answers), _cause(error)
    return answers, ""


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ValidationError):
        return "Its answer does not have the shape of Bullpen's tools."
    return excerpt(str(error) or type(error).__name__).rstrip(".") + "."
