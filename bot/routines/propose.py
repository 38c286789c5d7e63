"""The propose step: a briefing becomes a packet and a plan. It needs no broker and changes no ledger."""

from bot.core.briefing import Briefing
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.research.pipeline import research
from bot.risk.portfolio import Portfolio
from bot.routines.desk import Desk


def waiting_briefing(desk: Desk) -> Briefing | None:
    """The briefing that the guard left, unless it is old or has been answered."""
    briefing = desk.papers.briefing()
    if briefing and briefing.day >= desk.today() and briefing.packet_id == desk.papers.next_id(briefing.day):
        return briefing
    return None


def propose(desk: Desk, briefing: Briefing) -> tuple[Packet, Plan | None]:
    profile = desk.profile
    room = Portfolio(
        profile.limits,
        desk.universe.instruments,
        briefing.equity,
        briefing.cash,
        {holding.symbol: holding.qty * holding.price for holding in briefing.holdings},
        briefing.deployed_today,
        set(briefing.opened_this_week),
    )
    for symbol, value in briefing.open_buys.items():
        room.add_buy(symbol, value)
    packet, plan = research(desk.engine, briefing, profile.agents, room, desk.clock, desk.calendar)
    # Another run may have answered the same briefing while this one was thinking.
    if desk.papers.next_id(briefing.day) == packet.id:
        desk.papers.save(packet, plan, for_review=profile.file.mode == "review")
    return packet, plan
