"""What the MCP server's evidence tools answer. The server writes it, and a briefing reads it."""

from collections.abc import Callable, Sequence
from datetime import date

from pydantic import Field

from bot.core.evidence import Source, SourceKind
from bot.core.policy import Contract, McpServer

TOOL_FOR: dict[SourceKind, str] = {
    "market": "indicators",
    "fundamentals": "fundamentals",
    "news": "news",
    "social": "sentiment",
}


class Evidence(Contract):
    feed: str = Field(description="Where the server's prices come from")
    market: str
    today: date = Field(description="By the server's clock, in the market's time zone")
    source: Source | None
    unavailable: str | None = Field(max_length=300, description="Why there is no source")


Wanted = tuple[str, SourceKind]
# The evidence that the MCP server returned in time, and why any is missing.
McpReply = tuple[dict[Wanted, Evidence], str]
AskServer = Callable[[McpServer, Sequence[Wanted]], McpReply]  # Asks an MCP server for evidence. It never raises.
