"""Decides from the desk's files which profiles have work. A wake-up with nothing due runs only this."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from bot.adapters.clocks import SystemClock
from bot.adapters.files.league import has_league
from bot.adapters.files.policy import profile_names
from bot.adapters.files.watchlist import load_watchlist
from bot.adapters.secrets import PLAIN_NAMES_PROFILE, profile_prefix
from bot.adapters.stores.folder import FolderStore
from bot.app.desks import open_profile
from bot.app.fallback import salvaged
from bot.app.venues import shares_a_job, venue_of, why_quiet
from bot.core.errors import BadInput, BullpenError
from bot.core.events import Routine
from bot.core.paths import WATCHLIST, profile_path
from bot.core.text import shown
from bot.league.schedule import is_due
from bot.publish.context import is_stuck
from bot.publish.outbox import read_outbox
from bot.routines.approval import decision_waiting
from bot.routines.desk import Desk
from bot.routines.idle import can_wait
from bot.routines.wake import is_idle
from bot.watchlist.record import read_report
from bot.watchlist.schedule import RESEND_FOR, report_due


class Job(Struct, frozen=True):
    """One profile's row in the job matrix of the GitHub Actions workflow."""

    profile: str
    prefix: str  # The prefix of the names of the profile's secrets.
    local: bool


class DueProfiles(Struct):
    jobs: list[Job] = field(default_factory=list)
    portfolios: list[str] = field(default_factory=list)  # The profiles among `jobs` that share one job.
    failures: list[str] = field(default_factory=list)
    resting: list[str] = field(default_factory=list)  # Profiles that keep failing, and are not tried now.
    site: bool = False  # Whether the dashboard is to be built afterwards.
    league: bool = False
    watchlist: bool = False


def due_profiles(root: Path, only: Routine | None, profile: str, *, force: bool) -> DueProfiles:
    names, problems = profile_names(root)
    names.sort(key=lambda name: name != PLAIN_NAMES_PROFILE)
    if profile and profile not in names:
        raise BadInput(f"There is no profile {shown(profile)}. This desk has: {', '.join(names)}.")
    found = DueProfiles(failures=list(map(str, problems)))
    for name in [profile] if profile else names:
        desk, damaged = _open(root, name)
        stuck = not force and _is_stuck(root, name, None if damaged else desk)
        if stuck and not (desk and _is_trading_time(desk)):
            found.resting.append(name)
        # A profile whose files cannot be read still gets its job, which protects what it can and reports why.
        elif desk is None or damaged or _has_work(desk, only, force):
            found.jobs.append(Job(name, profile_prefix(name), bool(desk and venue_of(desk) == "local")))
            found.portfolios += [name] if desk and not damaged and shares_a_job(desk) else []
            # The workflow rebuilds the dashboard after any failed run. A run that may recover has to request that.
            is_failing = read_outbox(FolderStore(root), name).failure is not None
            found.site |= force or is_failing or bool(desk and not damaged and has_news_for_the_site(desk, only))
    found.league = not (profile or only) and _league_is_due(root, force=force)
    if not (profile or only):
        is_new, is_unsent = _watchlist_work(root, force=force)
        found.watchlist, found.site = is_new or is_unsent, found.site or is_new
    return found


def _watchlist_work(root: Path, *, force: bool) -> tuple[bool, bool]:
    """Whether today's report is due, and whether messages are unsent. A bad file counts as due, to be reported."""
    store, now, report, is_wanted = FolderStore(root), SystemClock().now(), None, True
    with suppress(BadInput):
        is_wanted, report = bool(load_watchlist(root)), read_report(store)
    if not is_wanted or (not force and _is_stuck(root, WATCHLIST, None)):
        return False, False
    is_fresh = report is not None and now - report.committed_at < RESEND_FOR
    return report_due(report, now) is not None, is_fresh and bool(read_outbox(store, WATCHLIST).messages)


def _league_is_due(root: Path, *, force: bool) -> bool:
    """This job cannot see secrets, so it assumes that a desk with no ledger has no keys yet, and starts no league."""
    is_set_up = force or any(root.glob(f"{profile_path('*', 'ledger')}/head.json"))
    return has_league(root) and is_due(FolderStore(root), SystemClock().now(), may_start=is_set_up)


def has_news_for_the_site(desk: Desk, only: Routine | None = None) -> bool:
    """Whether to rebuild the dashboard. Builds cost minutes, so only the open, the close and a review cause one."""
    agenda = desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only)
    has_review_news = desk.profile.file.mode == "review" and (agenda.find("premarket") or decision_waiting(desk))
    return bool(desk.ledger.book.opening and (agenda.find("open") or agenda.find("close") or has_review_news))


def _open(root: Path, name: str) -> tuple[Desk | None, bool]:
    """The opened profile, or None if it cannot be opened, and whether its ledger is damaged."""
    try:
        return salvaged(open_profile(root, name, read_only=True, fetch=False))
    except BullpenError:
        return None, False


def _has_work(desk: Desk, only: Routine | None, force: bool) -> bool:
    if force and desk.profile.file.enabled:
        return True
    if why_quiet(desk):
        return False
    if desk.ledger.book.opening:
        return needs_a_run(desk, only)
    # A profile with no ledger may still lack its keys, so it is tried only at premarket, to save Actions minutes.
    return desk.timetable.agenda(desk.ledger.book, desk.clock.now(), only).find("premarket") is not None


def needs_a_run(desk: Desk, only: Routine | None = None) -> bool:
    """Whether the profile has work now. Work that can wait is put off, unless the owner named the routine."""
    return not (is_idle(desk, only) or (only is None and can_wait(desk)))


def _is_stuck(root: Path, name: str, desk: Desk | None) -> bool:
    """Whether to skip a profile that keeps failing, since each retry costs a job and sends the owner an e-mail."""
    today, seq = (desk.today(), desk.ledger.seq) if desk else (SystemClock().now().date(), 0)
    return is_stuck(read_outbox(FolderStore(root), name).failure, today, seq)


def _is_trading_time(desk: Desk) -> bool:
    """Whether it is between the premarket routine and the closing bell of a trading day."""
    session = desk.calendar.session(desk.today())
    return session is not None and desk.timetable.windows(session)["premarket"].due <= desk.clock.now() < session.closes
