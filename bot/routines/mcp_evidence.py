"""A briefing's evidence from an MCP server. Whatever the server does not give, the briefing fetches itself.

What to ask is known only under the account's lease, and no exit may wait for a server. So `brief` breaks off with
`NotAsked`, and its caller gives up the lease, asks, and briefs again.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from bot.core.events import Noted
from bot.core.evidence import SourceKind
from bot.core.tools import Evidence, Wanted
from bot.routines.desk import Desk

log = logging.getLogger(__name__)


class NotAsked(Exception):
    def __init__(self, wanted: list[Wanted]) -> None:
        self.wanted = wanted


@contextmanager
def asked(desk: Desk, wanted: list[Wanted]) -> Iterator[None]:
    """Enter it with the lease free. Inside, `brief` has the server's answers."""
    assert desk.ask_mcp and desk.profile.agents.mcp
    desk.served = desk.ask_mcp(desk.profile.agents.mcp, wanted)
    try:
        yield
    finally:
        desk.served = None


def served_evidence(desk: Desk, symbols: list[str]) -> dict[Wanted, Evidence]:
    settings = desk.profile.agents
    if not (desk.ask_mcp and settings.mcp and symbols):
        return {}
    if not desk.served:
        kinds: list[SourceKind] = ["market", *(kind for kind in settings.analysts if kind != "market")]
        raise NotAsked([(symbol, kind) for symbol in symbols for kind in kinds])
    answers, trouble = desk.served
    if mismatch := next(filter(None, (_mismatch(desk, *key, answer) for key, answer in answers.items())), ""):
        answers, trouble = {}, mismatch
    if trouble:
        what = "the rest of the evidence" if answers else "the evidence"
        text = f"The MCP server at {settings.mcp.url} failed, so {what} is fetched directly. {trouble}"
        log.warning("%s", text)
        desk.ledger.record(Noted("MCP_FALLBACK", text))
    return answers


def _mismatch(desk: Desk, symbol: str, kind: SourceKind, answer: Evidence) -> str:
    """A server left running on a data folder, or on another day, must not brief this desk."""
    ours = (desk.calendar.market.name, desk.feed.name, desk.today())
    if (answer.market, answer.feed, answer.today) != ours:
        theirs = f"{answer.market[:20]} from {answer.feed[:40]} on {answer.today}"
        return "It serves {}, and this run needs {} from {} on {}.".format(theirs, *ours)
    if answer.source and (answer.source.symbol, answer.source.kind) != (symbol, kind):
        return f"It answered about something other than the {kind} evidence on {symbol}."
    return ""
