"""Whether this wake-up has anything for the roles to research."""

from datetime import timedelta

from bot.core.briefing import Briefing
from bot.core.control import Control
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.gateway.context import Gateway
from bot.gateway.entries import pending_buys
from bot.gateway.sync import Survey
from bot.routines.brief import brief
from bot.routines.desk import Desk
from bot.routines.propose import open_briefing
from bot.routines.timetable import LAST_BUY, Window

MAX_PACKETS_A_DAY = 2
MAX_TRIES_A_DAY = 4  # After a provider's outage.
RETRY_AFTER = timedelta(minutes=30)


def first_briefing(desk: Desk, gateway: Gateway, control: Control, found: Survey, premarket: Window) -> Briefing | None:
    """For a day that has no packet yet. With nothing to research, `premarket` is done."""
    if desk.ledger.book.alert("PLAN_INVALID") or (desk.profile.agents.provider == "outside" and open_briefing(desk)):
        return None
    briefing = None if control.switch == "PAUSED" else brief(desk, gateway, control, found)
    if briefing is None:
        desk.mark_done(premarket)
    return briefing


def renewed_briefing(
    desk: Desk, gateway: Gateway, control: Control, found: Survey, plan: Plan, packet: Packet
) -> Briefing | None:
    """The buys that still wait on an expired packet are researched again, once a day."""
    if control.switch != "ACTIVE" or not _worth_renewing(desk, packet):
        return None
    symbols = [intent.symbol for intent in pending_buys(plan, desk.ledger.book.on(desk.today()))]
    return brief(desk, gateway, control, found, symbols) if symbols else None


def retried_briefing(desk: Desk, gateway: Gateway, control: Control, found: Survey, packet: Packet) -> Briefing | None:
    """For research that a provider's outage left without a plan, while a plan could still be traded."""
    now = desk.clock.now()
    session = desk.calendar.open_session(now)
    if not session or now > session.closes - LAST_BUY or now - packet.decided_at < RETRY_AFTER:
        return None
    tries = len(desk.ledger.book.on(session.day).packets)
    if tries >= MAX_TRIES_A_DAY or control.switch == "PAUSED" or desk.profile.agents.provider == "outside":
        return None
    return brief(desk, gateway, control, found, [study.symbol for study in packet.studies])


def _worth_renewing(desk: Desk, packet: Packet) -> bool:
    """A plan that a person approved, or an outside agent wrote, is never swapped for another."""
    now = desk.clock.now()
    session = desk.calendar.open_session(now)
    if not session or now > session.closes - LAST_BUY or desk.profile.file.mode == "review":
        return False
    if desk.profile.agents.provider == "outside" or packet.engine.startswith("outside"):
        return False
    life = timedelta(minutes=desk.profile.limits.packet_age_min)
    expired = now - packet.decided_at > life or desk.calendar.day_of(packet.decided_at) < session.day
    return expired and len(desk.ledger.book.on(session.day).packets) < MAX_PACKETS_A_DAY
