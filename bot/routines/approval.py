"""Records the outcomes of review mode: a plan's deadline, a merge that came too late, and vetoes.

The step that learns of a veto holds no account lease, so it leaves a file, which the next holder turns into an event.
"""

import logging
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal

import msgspec

from bot.core.calendar import Calendar
from bot.core.errors import BadInput
from bot.core.events import AnyEvent, Noted, PlanVetoed
from bot.core.evidence import Packet, digest
from bot.core.paths import profile_path
from bot.core.plan import Buy, Plan
from bot.core.policy import Profile
from bot.core.ports import Store
from bot.core.stored import UNREADABLE
from bot.routines.desk import Desk
from bot.routines.plan_store import PlanStore
from bot.routines.timetable import LAST_BUY

log = logging.getLogger(__name__)


class Veto(msgspec.Struct, frozen=True):
    version: Literal[1]
    event: PlanVetoed


def veto_folder(profile: str) -> str:
    return f"{profile_path(profile, 'outbox')}/vetoes"


def deadline(profile: Profile, packet: Packet, day: date) -> datetime:
    """Returns a plan's deadline: when its research expires, or when the day's buying ends if that is sooner."""
    expires = packet.decided_at + timedelta(minutes=profile.limits.packet_age_min)
    session = Calendar(profile.market).session(day)
    return min(expires, session.closes - LAST_BUY) if session else expires


def awaiting_review(
    store: Store, profile: Profile, events: Iterable[AnyEvent], now: datetime
) -> tuple[Plan, datetime] | None:
    """The latest plan for review and its deadline, unless it has been merged, vetoed or has expired."""
    plans = PlanStore(store, profile.name)
    ids = plans.packet_ids(Calendar(profile.market).day_of(now))
    if not (ids and (plan := plans.plan(ids[-1], pending=True)) and (packet := plans.packet(plan.id))):
        return None
    is_vetoed = any(type(event) is PlanVetoed and event.plan_id == plan.id for event in events)
    is_decided = is_vetoed or store.names(veto_folder(profile.name)) or plans.plan(plan.id)
    due = deadline(profile, packet, plan.day)
    return None if is_decided or due <= now else (plan, due)


def local_time(desk: Desk, moment: datetime) -> str:
    return f"{moment.astimezone(desk.calendar.zone):%a %Y-%m-%d %H:%M %Z}"


def decision_waiting(desk: Desk) -> bool:
    """Whether a veto, or a merge that is still in time, has yet to reach the ledger."""
    if desk.profile.file.mode != "review":
        return False
    try:
        plan, _ = desk.plan_store.todays(desk.today())
        merged = plan is not None and _is_new(desk, plan) and not _missed_deadline(desk, plan)
    except BadInput:  # The next routine reports it.
        merged = False
    return merged or bool(desk.store.names(veto_folder(desk.profile.name)))


def take_decisions(desk: Desk, plan: Plan | None) -> Plan | None:
    """Records the vetoes, and returns the plan unless it would sell on a merge that came too late.

    A plan of only buys is returned even if late, since the gateway refuses buys on old research. It has no such rule
    for sales.
    """
    _record_vetoes(desk)
    if not plan or not _is_new(desk, plan) or all(isinstance(intent, Buy) for intent in plan.intents):
        return plan
    if not (missed := _missed_deadline(desk, plan)):
        return plan
    text = f"Plan {plan.id} came after its deadline of {local_time(desk, missed)}, so it makes no order."
    _record_once(desk, Noted("PLAN_EXPIRED", text))
    return None


def _record_vetoes(desk: Desk) -> None:
    folder = veto_folder(desk.profile.name)
    for name in desk.store.names(folder):
        try:
            veto = msgspec.json.decode(desk.store.read(f"{folder}/{name}") or b"", type=Veto).event
        except UNREADABLE as error:
            log.warning("%s/%s is not a veto, and is removed: %s", folder, name, error)
        else:
            if not _is_superseded(desk, veto):
                _record_once(desk, veto)
        desk.store.delete(f"{folder}/{name}")


def _is_superseded(desk: Desk, veto: PlanVetoed) -> bool:
    """Whether a portfolio has offered newer weights, which closing the older pull request must not veto."""
    awaited = desk.ledger.book.plan_for_review
    return bool(awaited and (plan := desk.plan_store.plan(veto.plan_id, pending=True)) and digest(plan) != awaited)


def _record_once(desk: Desk, event: Noted | PlanVetoed) -> None:
    if all(entry.event != event for entries in desk.ledger.months.values() for entry in entries):
        desk.ledger.record(event)


def _is_new(desk: Desk, plan: Plan) -> bool:
    return digest(plan) != desk.ledger.book.on(desk.today()).plan_sha256


def _missed_deadline(desk: Desk, plan: Plan) -> datetime | None:
    packet = desk.plan_store.packet(plan.id)
    return due if packet and (due := deadline(desk.profile, packet, plan.day)) < desk.clock.now() else None
