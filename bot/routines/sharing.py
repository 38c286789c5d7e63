"""The lease on memory/shared/, and evidence taken from there. It is a cost control, so a failure only warns."""

import logging
from datetime import date, datetime, timedelta

from bot.core.briefing import Dossier
from bot.core.errors import BadInput, LeaseBusy, LeaseLost, NotStored
from bot.ledger.history import History
from bot.research.shared import find
from bot.routines.desk import Desk

log = logging.getLogger(__name__)

SHARED = "shared"
# The time that a briefing must still have left, for a model or an outside agent to answer it.
THINKING = timedelta(minutes=30)
# The propose step cannot push, so nobody renews the lease: it lasts for the pipeline's deadline and this much more.
LEASE_SPARE_MIN = 10
# Long enough for another profile's quick research to land, so that it is not paid for twice.
WAIT_S = 30


def still_fresh(desk: Desk, fetched_at: datetime) -> bool:
    """Whether research that starts now can finish before evidence fetched then is too old to buy on."""
    limit = timedelta(minutes=desk.profile.limits.market_source_age_min)
    return timedelta(minutes=-1) <= desk.clock.now() - fetched_at <= limit - min(THINKING, limit / 2)


def shared_dossiers(desk: Desk, day: date, symbols: list[str]) -> dict[str, Dossier]:
    """Evidence that another profile fetched a short while ago. Its ledger must vouch for every source."""
    dossiers, fetched = {}, dict[str, list[str]]()
    for symbol in symbols if desk.commons else ():
        shared = find(desk.shared, day, symbol)
        if not shared or shared.profile == desk.profile.name:
            continue
        sources = shared.dossier.sources
        kinds = {source.kind for source in sources} | shared.dossier.missing.keys()
        if kinds != {"market", *desk.profile.agents.analysts} or not all(
            still_fresh(desk, s.fetched_at) for s in sources
        ):
            continue
        if shared.profile not in fetched:
            fetched[shared.profile] = _fetched_by(desk, shared.profile, day)
        if sources and all(s.symbol == symbol and s.sha256() in fetched[shared.profile] for s in sources):
            dossiers[symbol] = shared.dossier
        else:
            log.warning("No ledger vouches for the shared evidence on %s, so it is fetched afresh.", symbol)
    return dossiers


def _fetched_by(desk: Desk, profile: str, day: date) -> list[str]:
    try:
        return History(desk.store, profile).recent().book.on(day).sources
    except BadInput:
        return []  # That profile's own run reports the damage.


def take_shared(desk: Desk) -> None:
    """Call it with the exits done and the account's lease free, so that no exit waits for it."""
    if desk.commons and desk.commons.holds(SHARED):  # A run that died left it, and perhaps answers to resume from.
        store_shared(desk)
    _hold(desk, WAIT_S, "This run goes on without it, and may repeat another's research")


def store_shared(desk: Desk) -> None:
    """Commits and releases. A run that had to go without the lease asks once more, and does not wait."""
    commons = desk.commons
    if commons and (commons.holds(SHARED) or _hold(desk, 0, "This run's part of memory/shared/ is not stored")):
        try:
            with commons.resume(SHARED):
                commons.commit(f"{desk.profile.name}: shared research")
        except (LeaseBusy, LeaseLost, NotStored) as error:
            log.warning("This run's part of memory/shared/ is not stored: %s", error)


def _hold(desk: Desk, wait_s: float, consequence: str) -> bool:
    try:
        if desk.commons:
            desk.commons.hold(SHARED, desk.profile.agents.deadline_min + LEASE_SPARE_MIN, wait_s)
    except (LeaseBusy, LeaseLost, NotStored) as error:
        log.warning("The shared lease could not be had (%s). %s.", error, consequence)
        return False
    return True
