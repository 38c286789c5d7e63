"""A briefing's evidence from an MCP server. Whatever the server does not give, the briefing fetches itself.

The symbols are chosen under the account's lease, but exits must not wait for a server. So `brief` first returns an
`McpRequest`. Its caller releases the lease, sends the request, and briefs again with the reply.
"""

import logging

from msgspec import Struct

from bot.core.events import Noted
from bot.core.evidence import SourceKind
from bot.core.tools import Evidence, McpReply, Wanted
from bot.routines.desk import Desk

log = logging.getLogger(__name__)


class McpRequest(Struct, frozen=True):
    wanted: list[Wanted]


def mcp_request(desk: Desk, symbols: list[str]) -> McpRequest | None:
    """Returns the request for these symbols' evidence, or None if there is no server or no symbol."""
    if not (desk.services.mcp and symbols):
        return None
    kinds: list[SourceKind] = ["market", *(kind for kind in desk.profile.agents.analysts if kind != "market")]
    return McpRequest([(symbol, kind) for symbol in symbols for kind in kinds])


def ask_mcp(desk: Desk, request: McpRequest) -> McpReply:
    """Sends the request. The caller must not hold the account's lease."""
    assert desk.services.mcp and desk.profile.agents.mcp
    return desk.services.mcp(desk.profile.agents.mcp, request.wanted)


def mcp_evidence(desk: Desk, reply: McpReply) -> dict[Wanted, Evidence]:
    """Returns the usable evidence in the server's reply, and notes any failure in the ledger."""
    settings, (answers, trouble) = desk.profile.agents, reply
    assert settings.mcp
    if mismatch := next(filter(None, (_mismatch(desk, *key, answer) for key, answer in answers.items())), ""):
        answers, trouble = {}, mismatch
    if trouble:
        what = "the rest of the evidence" if answers else "the evidence"
        text = f"The MCP server at {settings.mcp.url} failed, so {what} is fetched directly. {trouble}"
        log.warning("%s", text)
        desk.ledger.record(Noted("MCP_FALLBACK", text))
    return answers


def _mismatch(desk: Desk, symbol: str, kind: SourceKind, answer: Evidence) -> str:
    """Returns why an answer cannot be used, such as a server that is on another feed or day, or ""."""
    ours = (desk.calendar.market.name, desk.feed.name, desk.today())
    if (answer.market, answer.feed, answer.today) != ours:
        theirs = f"{answer.market[:20]} from {answer.feed[:40]} on {answer.today}"
        return "It serves {}, and this run needs {} from {} on {}.".format(theirs, *ours)
    if answer.source and (answer.source.symbol, answer.source.kind) != (symbol, kind):
        return f"It answered about something other than the {kind} evidence on {symbol}."
    return ""
