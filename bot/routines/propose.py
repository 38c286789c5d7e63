"""The propose and store steps: a briefing becomes a packet and a plan, which are then put on the record.

Proposing needs no broker and no git credential, and changes no ledger. Its result waits outside the work tree's
tracked files until the account's lease is held, so two runs that overlap can never mix or replace their results.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from bot.core.briefing import Briefing
from bot.core.documents import read_document
from bot.core.errors import BadInput
from bot.core.evidence import Packet, Study
from bot.core.ids import account_lease
from bot.core.lessons import Lesson
from bot.core.plan import Intent, Plan
from bot.core.policy import Contract
from bot.research.lessons import Lessons
from bot.research.pipeline import plan_of, research
from bot.research.shared import method_of, reusable, share
from bot.risk.caps import Portfolio
from bot.routines.desk import Desk
from bot.routines.lessons import reflect
from bot.routines.sharing import SHARED, still_fresh, store_shared, take_shared

log = logging.getLogger(__name__)


class Draft(Contract):
    version: Literal[1]
    packet: Packet
    plan: Plan | None
    lessons: list[Lesson]


def propose(desk: Desk, briefing: Briefing) -> tuple[Packet, Plan | None]:
    """Runs the propose and store steps in one process. The caller must not hold the account's lease."""
    take_shared(desk, briefing)
    try:
        draft = _draft(desk, briefing)
    finally:
        store_shared(desk)
    _hand_in(desk, draft)
    return draft.packet, draft.plan


def propose_step(desk: Desk) -> None:
    if desk.drafts and (briefing := waiting_briefing(desk)):
        desk.drafts.write(_draft_path(desk), _draft(desk, briefing).model_dump_json().encode())


def store_step(desk: Desk) -> None:
    """Commits the draft and any shared research, even if earlier steps failed. With neither, it uses no network."""
    if desk.shared_store and (desk.shared_store.holds(SHARED) or waiting_briefing(desk)):
        store_shared(desk)
    path = _draft_path(desk)
    if desk.drafts and (content := desk.drafts.read(path)):
        _hand_in(desk, read_document(Draft, content, f".bullpen/drafts/{path}"))
        desk.drafts.delete(path)


def waiting_briefing(desk: Desk) -> Briefing | None:
    """The briefing that the guard left for the roles, unless it is old or has been answered."""
    return None if desk.profile.agents.provider == "outside" or desk.is_portfolio else open_briefing(desk)


def open_briefing(desk: Desk) -> Briefing | None:
    try:
        briefing = desk.plan_store.briefing()
    except BadInput as error:
        log.warning("The briefing counts as none until the guard writes the next. %s", error)
        return None
    if not briefing or briefing.day < desk.today() or briefing.packet_id != desk.plan_store.next_id(briefing.day):
        return None
    return briefing if still_fresh(desk, briefing.fetched_at) else None


def room_of(desk: Desk, briefing: Briefing) -> Portfolio:
    room = Portfolio(
        desk.profile.limits,
        desk.universe.instruments,
        briefing.equity,
        briefing.cash,
        {holding.symbol: holding.qty * holding.price for holding in briefing.holdings},
        briefing.deployed_today,
        set(briefing.opened_this_week),
    )
    for symbol, value in briefing.open_buys.items():
        room.add_buy(symbol, value)
    return room


def _draft(desk: Desk, briefing: Briefing) -> Draft:
    packet, intents, lessons = think(desk, briefing)
    return Draft(version=1, packet=packet, plan=plan_of(briefing.day, packet, intents), lessons=lessons)


def think(
    desk: Desk, briefing: Briefing, known: Mapping[str, Study] | None = None
) -> tuple[Packet, Sequence[Intent], list[Lesson]]:
    """Runs the research and writes any lessons. Studies that are `known`, or shared by another profile, are reused."""
    engine, settings, shared_store = desk.engine, desk.profile.agents, desk.shared_store
    method = method_of(engine.name, settings) if shared_store else ""
    known = reusable(shared_store, briefing, method) if shared_store else known or {}
    room, lessons = room_of(desk, briefing), []

    def learn() -> None:
        lessons.extend(reflect(desk))

    workers = partial(desk.services.workers, engine, desk.profile) if desk.services.workers else None
    packet, intents = research(engine, briefing, settings, room, desk.clock, desk.calendar, known, workers, learn)
    if shared_store and shared_store.holds(SHARED):
        share(shared_store, briefing, [study for study in packet.studies if study.symbol not in known], method)
    return packet, intents, lessons


def _hand_in(desk: Desk, draft: Draft) -> None:
    name, packet, opening = desk.profile.name, draft.packet, desk.ledger.book.opening
    assert opening  # The guard opened the account before it briefed.
    with desk.store.lease(account_lease(opening.account)):
        if desk.plan_store.packet(packet.id):
            log.warning("Another run stored packet %s of %s first, and that one stands.", packet.id, name)
            return
        desk.plan_store.save(packet, draft.plan, for_review=desk.profile.file.mode == "review")
        for lesson in draft.lessons:
            Lessons(desk.store, name).replace(lesson)
        desk.store.commit_and_release(f"{name}: research {packet.id}")


def _draft_path(desk: Desk) -> str:
    return f"{desk.profile.name}.json"
