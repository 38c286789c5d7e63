"""Shares research among profiles through memory/shared/. This only saves cost, so a failure is only a warning."""

import logging
from contextlib import nullcontext
from datetime import date, datetime, timedelta
from functools import partial

from bot.core.briefing import Briefing, Dossier
from bot.core.errors import BadInput, LeaseBusy, LeaseLost, NotStored
from bot.ledger.history import History
from bot.research.shared import find
from bot.routines.desk import Desk

log = logging.getLogger(__name__)

SHARED = "shared"
# How long a briefing's evidence must still stay fresh, to give a model or an outside agent time to answer.
THINKING = timedelta(minutes=30)
# The propose step cannot push to renew the shared lease, so the lease lasts this much beyond the research deadline.
LEASE_SPARE_MIN = 10
# The waits for the shared lease add up to ten minutes, enough for another profile's research on a free tier. Not
# waiting would be no quicker, since both profiles would draw on one quota and repeat the same calls.
PAUSES_S = (2, 4, 9, 15, 30, *[60] * 9)


def still_fresh(desk: Desk, fetched_at: datetime) -> bool:
    """Whether research that starts now can finish before evidence fetched then is too old to buy on."""
    limit = timedelta(minutes=desk.profile.limits.market_source_age_min)
    return timedelta(minutes=-1) <= desk.clock.now() - fetched_at <= limit - min(THINKING, limit / 2)


def shared_dossiers(desk: Desk, day: date, symbols: list[str]) -> dict[str, Dossier]:
    """Returns evidence that another profile fetched recently, if that profile's ledger has every source's hash."""
    if not desk.shared_store:
        return {}
    # Imported late, as it loads numpy, which most runs never need.
    from bot.research.dossiers import PROFILES_OWN, kinds_for

    dossiers, fetched = {}, dict[str, list[str]]()
    for symbol in symbols:
        shared = find(desk.shared_store, day, symbol)
        if not shared or shared.profile == desk.profile.name:
            continue
        sources = [source for source in shared.dossier.sources if source.kind not in PROFILES_OWN]
        missing = {kind: why for kind, why in shared.dossier.missing.items() if kind not in PROFILES_OWN}
        wanted = set(kinds_for(*desk.profile.agents.analysts))
        if {*missing, *(s.kind for s in sources)} != wanted or not all(
            still_fresh(desk, s.fetched_at) for s in sources
        ):
            continue
        if shared.profile not in fetched:
            fetched[shared.profile] = _fetched_by(desk, shared.profile, day)
        if sources and all(s.symbol == symbol and s.sha256() in fetched[shared.profile] for s in sources):
            dossiers[symbol] = shared.dossier.model_copy(update={"sources": sources, "missing": missing})
        else:
            log.warning("No ledger vouches for the shared evidence on %s, so it is fetched afresh.", symbol)
    return dossiers


def _fetched_by(desk: Desk, profile: str, day: date) -> list[str]:
    try:
        return History(desk.store, profile).recent().book.on(day).sources
    except BadInput:
        return []  # That profile's own run reports the damage.


def take_shared(desk: Desk, briefing: Briefing) -> None:
    """Takes the lease on the shared research, waiting if it is busy. Call it after the exits, without the account's."""
    if not (shared_store := desk.shared_store):
        return None
    if shared_store.holds(SHARED):  # A crashed run left the lease, and perhaps model answers worth storing.
        store_shared(desk)
    hold = partial(shared_store.hold, SHARED, desk.profile.agents.deadline_min + LEASE_SPARE_MIN, 0)
    try:
        for pause_s in () if _may_sell_now(desk, briefing) else PAUSES_S:
            try:
                return hold()
            except LeaseBusy:
                if pause_s == PAUSES_S[0]:
                    log.warning("Another run is researching. This one waits up to %d s to reuse that.", sum(PAUSES_S))
                desk.clock.sleep(pause_s)
        hold()
    except (LeaseBusy, LeaseLost, NotStored) as error:
        log.warning("The shared lease could not be had (%s). This run goes on, and may repeat research.", error)


def _may_sell_now(desk: Desk, briefing: Briefing) -> bool:
    """Whether the briefing reviews a holding in or near market hours, so that waiting could delay a sale."""
    held = {holding.symbol for holding in briefing.holdings}
    soon = desk.clock.now() + timedelta(seconds=sum(PAUSES_S))
    is_trading = desk.calendar.open_session(desk.clock.now()) or desk.calendar.open_session(soon)
    return bool(is_trading) and any(dossier.symbol in held for dossier in briefing.dossiers)


def store_shared(desk: Desk) -> None:
    """Commits the shared research and releases its lease. Without the lease, only the log of model calls is new."""
    if shared_store := desk.shared_store:
        try:
            with shared_store.resume(SHARED) if shared_store.holds(SHARED) else nullcontext():
                shared_store.commit_and_release(f"{desk.profile.name}: shared research")
        except (LeaseBusy, LeaseLost, NotStored) as error:
            log.warning("This run's part of memory/shared/ is not stored: %s", error)
