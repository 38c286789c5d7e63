"""One wake-up: guard, propose, store, execute. Each step can also be run alone, with only its own secrets."""

from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from bot.core.briefing import Briefing
from bot.core.control import Control
from bot.core.errors import RoleFailed, Unavailable
from bot.core.events import Noted, Routine, RoutineDone, RoutineMissed
from bot.core.evidence import Packet
from bot.core.plan import Plan
from bot.gateway.context import Gateway
from bot.gateway.entries import buy, pending_buys
from bot.gateway.repair import on_its_own
from bot.gateway.sync import Survey
from bot.routines.adopt import adopt, note_setup
from bot.routines.approval import decision_waiting
from bot.routines.brief import brief
from bot.routines.close import close_day
from bot.routines.desk import Desk
from bot.routines.earnings import tend_calendar
from bot.routines.guard import Rounds, guard, read_control, sell_as_planned, sweep
from bot.routines.propose import open_briefing, propose, propose_step, store_step
from bot.routines.sharing import take_shared
from bot.routines.timetable import LAST_BUY, REVIEWS, Agenda, Window

Step = Literal["guard", "propose", "store", "execute"]
MAX_PACKETS_A_DAY = 2


def is_idle(desk: Desk, only: Routine | None = None) -> bool:
    """From the calendar and the ledger alone. In market hours there are always exits to watch."""
    book, now = desk.ledger.book, desk.clock.now()
    if desk.calendar.open_session(now) or not book.opening:  # An account not yet adopted may hold bare shares.
        return False
    agenda = desk.timetable.agenda(book, now, only)
    return not (agenda.due or agenda.missed or book.unfinished() or decision_waiting(desk))


def wake(desk: Desk, only: Routine | None = None, step: Step | None = None) -> Rounds:
    rounds = Rounds(problems=list(desk.problems))
    if step == "propose" and desk.problems:
        return rounds
    if step in ("propose", "store"):
        (propose_step if step == "propose" else store_step)(desk)
        return rounds
    if is_idle(desk, only):
        return rounds
    if step == "execute":
        store_step(desk)  # Nothing is left to do, unless that step was skipped or failed.
    if step != "execute":
        with desk.gateway("guard" if step else "wake-up") as gateway:
            briefing = _guard_step(desk, gateway, only, rounds, then_execute=step is None)
        if briefing and step == "guard":
            take_shared(desk)
        if briefing is None or step == "guard":
            return rounds
        # The lease is free while the roles think, so that another wake-up can still run the exits.
        try:
            propose(desk, briefing)
        except RoleFailed as error:
            rounds.failures.append(f"research: {error}")
    with desk.gateway("execute") as gateway:
        plan, packet = adopt(desk, rounds.problems)
        _execute_step(
            desk, gateway, desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only), plan, packet, only, rounds
        )
    return rounds


def _guard_step(
    desk: Desk, gateway: Gateway, only: Routine | None, rounds: Rounds, *, then_execute: bool
) -> Briefing | None:
    """Returns a briefing when research is needed. Otherwise the run can go straight on, under the same lease."""
    control = read_control(gateway, rounds)
    found = guard(gateway, control, rounds)
    agenda = desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only)
    if not desk.problems:
        note_setup(desk, "policy", desk.policy_sha256)
    for window in sorted(agenda.missed, key=lambda window: window.due):
        desk.ledger.record(RoutineMissed(window.routine, window.session.day))
    _close_days(desk, agenda, found, rounds)
    plan, packet = adopt(desk, rounds.problems)
    if plan and control.switch != "PAUSED" and desk.timetable.may_enter(desk.clock.now()):
        before = desk.ledger.seq
        sell_as_planned(gateway, plan, rounds)
        found = sweep(gateway, rounds) if desk.ledger.seq != before else found
    if not desk.label and (agenda.find("premarket") or agenda.find("close")):
        tend_calendar(desk)
    briefing = None
    try:
        briefing = _brief_if_needed(desk, gateway, control, found, agenda, plan, packet)
    except Unavailable as error:
        rounds.failures.append(f"briefing: {error}")
        desk.ledger.record(Noted("NO_BRIEFING", f"The evidence could not be fetched: {error}"))
    if briefing:
        desk.ledger.write()  # First, since research on sources that the ledger lacks is refused for the day.
        desk.papers.save_briefing(briefing)
    if desk.profile.agents.provider == "outside":
        briefing = None  # It is answered by pull request, and nothing here waits for that.
    if then_execute and not briefing:
        _execute_step(desk, gateway, agenda, plan, packet, only, rounds)
    if agenda.due and agenda.due[-1].routine in REVIEWS:
        from bot.routines.reviews import review

        review(desk, agenda)
    return briefing


def _close_days(desk: Desk, agenda: Agenda, found: Survey, rounds: Rounds) -> None:
    for window in agenda.due:
        if window.routine == "close":
            try:
                if not found.view.history_read:
                    raise Unavailable("the broker's fills could not be read")
                close_day(desk, window.session.day, found)
            except Unavailable as error:
                rounds.failures.append(f"close of {window.session.day}: {error}")
                return
            _done(desk, window)


def _brief_if_needed(
    desk: Desk,
    gateway: Gateway,
    control: Control,
    found: Survey,
    agenda: Agenda,
    plan: Plan | None,
    packet: Packet | None,
) -> Briefing | None:
    if desk.problems:
        return None  # Research stays due, and is done once the file is mended.
    if packet is None:
        if not (window := agenda.find("premarket")) or desk.ledger.book.alert("PLAN_INVALID"):
            return None
        if desk.profile.agents.provider == "outside" and open_briefing(desk):
            return None
        briefing = None if control.switch == "PAUSED" else brief(desk, gateway, control, found)
        if briefing is None:
            _done(desk, window)
        return briefing
    if plan and control.switch == "ACTIVE" and _worth_renewing(desk, packet, desk.clock.now()):
        symbols = [intent.symbol for intent in pending_buys(plan, desk.ledger.book.on(desk.today()))]
        return brief(desk, gateway, control, found, symbols) if symbols else None
    return None


def _worth_renewing(desk: Desk, packet: Packet, now: datetime) -> bool:
    """An expired packet is researched again once a day. A plan that a person approved is never swapped for another."""
    session = desk.calendar.open_session(now)
    if not session or now > session.closes - LAST_BUY or desk.profile.file.mode == "review":
        return False
    if desk.profile.agents.provider == "outside" or packet.engine.startswith("outside"):
        return False
    expired = now - packet.decided_at > timedelta(minutes=desk.profile.limits.packet_age_min)
    return expired and len(desk.ledger.book.on(session.day).packets) < MAX_PACKETS_A_DAY


def _execute_step(
    desk: Desk,
    gateway: Gateway,
    agenda: Agenda,
    plan: Plan | None,
    packet: Packet | None,
    only: Routine | None,
    rounds: Rounds,
) -> None:
    ledger, today = desk.ledger, desk.today()
    if packet and (window := agenda.find("premarket")):
        _done(desk, window)
    if plan and only in (None, "open", "midday") and desk.timetable.may_enter(desk.clock.now()):
        before = ledger.seq
        sell_as_planned(gateway, plan, rounds)

        def buy_one(symbol: str) -> None:
            rounds.outcomes.append(buy(gateway, symbol, plan, packet))

        for intent in pending_buys(plan, ledger.book.on(today)):
            on_its_own(rounds.failures, intent.symbol, partial(buy_one, intent.symbol))
        if ledger.seq != before:
            sweep(gateway, rounds)
    for window in agenda.due:
        # `open` stays due until there has been research for it to act on.
        if window.routine == "midday" or (window.routine == "open" and ledger.book.settled.get("premarket") == today):
            _done(desk, window)


def _done(desk: Desk, window: Window) -> None:
    if desk.ledger.book.settled.get(window.routine) != window.session.day:
        desk.ledger.record(RoutineDone(window.routine, window.session.day))
