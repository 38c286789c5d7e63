"""The lease on memory/shared/. It guards costs and nothing else, so each failure here is only a warning."""

import logging
from datetime import datetime, timedelta

from bot.core.errors import LeaseBusy, LeaseLost, NotStored
from bot.routines.desk import Desk

log = logging.getLogger(__name__)

SHARED = "shared"
# How long the roles may think: nobody can renew the lease meanwhile, since that step cannot push.
THINKING = timedelta(minutes=30)
# Long enough for another profile's quick research to land, so that it is not paid for twice.
WAIT_S = 30


def still_fresh(desk: Desk, fetched_at: datetime) -> bool:
    """Whether research that starts now can finish before evidence fetched then is too old to buy on."""
    limit = timedelta(minutes=desk.profile.limits.market_source_age_min)
    return timedelta(minutes=-1) <= desk.clock.now() - fetched_at <= limit - min(THINKING, limit / 2)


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
            desk.commons.hold(SHARED, THINKING / timedelta(minutes=1), wait_s)
    except (LeaseBusy, LeaseLost, NotStored) as error:
        log.warning("The shared lease could not be had (%s). %s.", error, consequence)
        return False
    return True
